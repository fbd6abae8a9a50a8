"""`sysprof doctor`."""

from dataclasses import asdict

import typer

from sysprof.cli.options import Json
from sysprof.cli.output import layout, terminal
from sysprof.cli.output.json_output import print_json


def doctor(as_json: Json = False) -> None:
    """Check what this machine can record, and print the fix for each gap.

    Exits with 1 if nothing can be recorded. Reading traces needs none of this.
    """
    from sysprof.backends.recorder.record import check_machine
    from sysprof.backends.recorder.sudo import advises_sudo, sudo_line

    checks = check_machine()
    can_record = all(check.ok for check in checks if check.essential)
    if as_json:
        print_json({"can_record": can_record, "checks": [asdict(check) for check in checks]})
    else:
        lines = []
        for check in checks:
            mark = ("ok  ", "green") if check.ok else ("NO  ", "bold red" if check.essential else "yellow")
            lines.append([mark, (check.title, ""), (f"  {check.detail}" if check.ok and check.detail else "", "dim")])
            if not check.ok:
                lines += layout.paragraph(check.detail, prefix=" " * 6)
                lines += layout.paragraph(check.fix, "bold", prefix=" " * 6)
        verdict = "`sysprof record` works here." if can_record else "`sysprof record` cannot work here yet."
        lines += [layout.BLANK, [(verdict, "")]]
        if any(advises_sudo(check.fix) for check in checks if not check.ok):
            lines += [[("To record with sudo:", "")], [(f"  {sudo_line(['record', '--'])} COMMAND", "bold")]]
        terminal.show(lines)
    raise typer.Exit(0 if can_record else 1)
