#compdef stoker
# Completion for zsh. The program works out the words; where it has none, files are offered.
_stoker() {
  local -a found
  found=(${(f)"$(${(Q)~words[1]} complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then
    compadd -S '' -- ${(M)found:#*[=.]}
    compadd -- ${found:#*[=.]}
  else
    compset -P '*='
    _files
  fi
}

if [[ $funcstack[1] == _stoker ]]; then
  _stoker "$@"
else
  compdef _stoker stoker
fi
