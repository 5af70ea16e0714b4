"""`stowage completion`. Each script passes the typed words to `stowage __complete`."""

from enum import StrEnum
from typing import Annotated

import typer

from stowage.cli.app import App

app = App()


class Shell(StrEnum):
    bash = "bash"
    zsh = "zsh"
    fish = "fish"


# Each falls back to file names when there is no other answer.
_SCRIPTS = {
    Shell.bash: """\
_stowage() {
    local word
    COMPREPLY=()
    while IFS= read -r word; do
        COMPREPLY+=("$word")
    done < <(stowage __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _stowage stowage""",
    Shell.zsh: """\
#compdef stowage
_stowage() {
    local -a found
    found=(${(f)"$(stowage __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
    if (( ${#found} )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _stowage ]]; then _stowage; else compdef _stowage stowage; fi""",
    Shell.fish: """\
function __stowage_complete
    set -l current (commandline -ct)
    set -l found (stowage __complete (commandline -opc)[2..] "$current" 2>/dev/null)
    if set -q found[1]
        printf '%s\\n' $found
    else
        __fish_complete_path "$current"
    end
end
complete -c stowage -f -a '(__stowage_complete)'""",
}


@app.command()
def completion(shell: Annotated[Shell, typer.Argument(help="The shell to complete in.")]) -> None:
    """Print a shell's completion script. For bash or zsh: eval "$(stowage completion bash)"."""
    print(_SCRIPTS[shell])
