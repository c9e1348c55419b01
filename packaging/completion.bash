# shellcheck shell=bash
# Completes the commands and options of any KBN program from its own --help.

_kbn() {
    local current=$2 previous=$3 help word commands='' chosen=()
    help=$("$1" --help 2>/dev/null) || return
    [[ $help == *' COMMAND ...'* ]] && commands=$(sed -n 's/^  \([a-z][a-z-]*\)  .*/\1/p' <<<"$help")
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ -n $commands && $'\n'$commands$'\n' == *$'\n'"$word"$'\n'* ]]; then
            chosen+=("$word")
            help=$("$1" "${chosen[@]}" --help 2>/dev/null)
            commands=''
            # As in "usage: kbnctl token list | create NAME".
            ((${#chosen[@]} > 1)) ||
                commands=$(sed -nE "1s/^usage: [^ ]+ $word ([a-z]+ \|)/| \1/p" <<<"$help" | grep -oP '\| \K[a-z]+')
        fi
    done

    # With no reply, bash offers file names.
    COMPREPLY=()
    if [[ $previous == --format ]]; then
        mapfile -t COMPREPLY < <(compgen -W 'table json csv xml' -- "$current")
    elif [[ $previous == --role ]]; then
        mapfile -t COMPREPLY < <(compgen -W 'admin operator viewer broker' -- "$current")
    elif [[ $previous == --* && $help == *"  $previous "[A-Z]* ]]; then
        return
    elif [[ $current == -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$(sed -n 's/^  \(--[a-z-]\+\).*/\1/p' <<<"$help")" -- "$current")
    else
        mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$current")
    fi
}

complete -o default -F _kbn kbnctl kbn-aggregator kbn-monitor kbn-router kbn-bench
