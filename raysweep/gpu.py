"""`python -m raysweep.gpu`"""

from typer import Exit

from raysweep._cli.terminal import FAILED, run_command, say, show_table
from raysweep.errors import InputError


def main() -> None:
    """Say whether this machine's GPU gives the CPU's numbers, and how much faster it is. It uses synthetic data.

    \b
    Example:
      raysweep gpu
    """
    import torch

    from raysweep.device_check import TOLERANCES, compare
    from raysweep.models.devices import gpu_fault
    from raysweep.models.process import working

    if fault := gpu_fault():
        raise InputError(fault)
    say(
        f"Comparing the {torch.cuda.get_device_properties().name} with one CPU core, under PyTorch {torch.__version__}."
    )
    with working(1, True) as device:
        found = list(compare(device))
    rows = [
        [
            one.model,
            *(f"{one.differences[name]:.0e}" if name in one.differences else "" for name in TOLERANCES),
            "yes" if one.agrees else "NO",
            *(_speed(*one.seconds[name]) if name in one.seconds else "" for name in ("training", "explaining")),
        ]
        for one in found
    ]
    header = ["Model", *map(str.capitalize, TOLERANCES), "Agrees", "A step of training", "Explaining"]
    show_table("Relative differences from the CPU, and the GPU's time (SYNTHETIC DATA)", header, rows)
    if differing := [one.model for one in found if not one.agrees]:
        say(f"Its numbers do NOT match the CPU's for {'; '.join(differing)}. Sweep with resources.gpus_per_trial=0.")
        raise Exit(FAILED)
    say("The GPU's numbers match the CPU's. Fine-tuning's gradients differ most, where it uses bfloat16.")


def _speed(on_cpu: float, on_gpu: float) -> str:
    return f"{1000 * on_gpu:,.1f} ms, {on_cpu / on_gpu:,.1f}× as fast"


if __name__ == "__main__":
    run_command(main, "gpu")
