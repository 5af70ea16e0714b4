"""`TEMPLATE...` copies files whose text is fixed to where their tasks can write to them. It loads no renderer."""

import os
import sys
from pathlib import Path

from stowage.helper.rendering.paths import prepared, replace_file
from stowage.helper.rendering.spec import Template


def copy(template: Template) -> None:
    content = Path(template.text).read_bytes()
    replace_file(prepared(template.destination), content, template.mode, template.uid, template.gid)


def main(*arguments: str) -> None:
    os.umask(0)
    for template in map(Template.from_argument, arguments):
        try:
            copy(template)
        except (OSError, ValueError) as error:
            sys.exit(f"{template.destination}: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
