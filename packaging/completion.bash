# shellcheck shell=bash
# Completes ternmq, ternmq-ctl and ternmq-load from their own --help.

# Prints the first word of each entry in one section of a help text.
_ternmq_names() {
  awk -v title="$1:" '/^[^ ]/ { is_in = ($0 == title) } is_in && /^  [^ ]/ { gsub(/,/, "\n", $1); print $1 }'
}

_ternmq() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
  local command=("${COMP_WORDS[0]}") help word entry words
  help=$("${command[@]}" --help 2>/dev/null) || return
  # Only a word that the help lists is passed on, so nothing that was typed can run.
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if [[ -n $word ]] && _ternmq_names Subcommands <<<"$help" | grep -qxF -e "$word"; then
      command+=("$word")
      help=$("${command[@]}" --help 2>/dev/null) || return
    fi
  done

  # The previous word's entry, if that is an option with a value.
  entry=$(awk -v name="$previous" '/^  -/ && index("," $1 ",", "," name ",") && /^  [^ ]+ [A-Z]+([:= ]|$)/' <<<"$help")
  if [[ -n $entry ]]; then
    words=$(sed -nE 's/^[^{]*:\{([^}]*)\}.*/\1/p' <<<"$entry" | tr , ' ')
  elif [[ $current == -* ]]; then
    words=$(_ternmq_names Options <<<"$help")
  else
    words=$(_ternmq_names Subcommands <<<"$help"; sed -nE 's/^  [a-z]+ [A-Z]+:\{([^}]*)\}.*/\1/p' <<<"$help" | tr , ' ')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

# Where nothing fits, the shell offers file names.
complete -o default -F _ternmq ternmq ternmq-ctl ternmq-load
