"""`python -m raysweep.hospital`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from raysweep._cli.terminal import run_command, say
from raysweep.errors import InputError, StorageError


def main(
    to: Annotated[Path, Option(metavar="DIR", help="A new or empty folder.")],
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="patients, words, mimic (3 or 4) or seed.")
    ] = None,
    gzip: Annotated[bool, Option("--gzip", help="Compress the tables, as PhysioNet does.")] = False,
) -> None:
    """Write a synthetic hospital as MIMIC's tables, to rehearse with before real data is at hand.

    \b
    Example:
      raysweep hospital --to hospital --set patients=3000
    """
    from raysweep.data.hospital.tables import write_hospital
    from raysweep.space.load import overridden, validated
    from raysweep.space.schema import Hospital

    hospital = validated(Hospital, overridden({}, overrides or ()), "The command line")
    if to.is_file() or any(to.glob("*")):
        raise InputError(f"--to {to}: this is not an empty folder, and real tables must never be overwritten.")
    try:
        write_hospital(to, hospital, gzipped=gzip)
    except OSError as error:
        raise StorageError(f"{to}: could not be written ({error.strerror}). Delete what is there.") from None
    say(f"Wrote {hospital.patients:,} SYNTHETIC patients to {to}.")


if __name__ == "__main__":
    run_command(main, "hospital")
