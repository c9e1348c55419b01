<reports/>
