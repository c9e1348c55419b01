/* acl.h: the Mosquitto ACL that lets the routers do at one site's broker what the mesh file says, and no
 * more. */
#pragma once

#include "kbn/base/buffer.h"
#include "kbn/model/mesh.h"

/* Appends the text of an acl_file. */
void kbnctl_acl_write(const kbn_mesh *mesh, const kbn_mesh_broker *site, kbn_buffer *out);
