# Completion for fish. The program works out the words; where it has none, files are offered.
function __stoker_words
    set -l before (commandline -opc)
    set -l last (commandline -ct)
    command $before[1] complete $before[2..-1] "$last" 2>/dev/null
end

complete -c stoker -n '__stoker_words | string length -q' -f -a '(__stoker_words)'
