# shellcheck shell=bash
# Completion for bash. The program works out the words; where it has none, files are offered.
_stoker() {
  local line=${COMP_LINE:0:COMP_POINT} words last
  # COMP_WORDS is cut at each "=" and ":" as well. Without -r, `read` takes "\ " as part of a word.
  # shellcheck disable=SC2162
  read -a words <<<"$line"
  [[ $line == *[^\\][[:space:]] ]] && words+=("")
  last=${words[-1]}
  mapfile -t COMPREPLY < <("${1/#\~/$HOME}" complete "${words[@]:1}" 2>/dev/null)
  if [[ ${COMPREPLY[0]:-} == *[=.] ]]; then
    compopt -o nospace
  fi
  # The shell replaces only $2, the end of that word.
  COMPREPLY=("${COMPREPLY[@]#"${last%"$2"}"}")
}
complete -o default -F _stoker stoker
