"""The sections of `sysprof report`."""

from typing import Any

from sysprof.cli.output.sections import (
    calls,
    cgroups,
    cpu,
    disk,
    dotnet,
    interrupts,
    limits,
    memory,
    network,
    regions,
    system_calls,
    tree,
    waits,
)
from sysprof.cli.output.sections.empty_sections import holdings_lines, lacking_lines
from sysprof.cli.output.sections.section import Request, Section
from sysprof.cli.output.terminal import Line

__all__ = ["BY_NAME", "Request", "all_lines"]

BY_NAME = {
    "cpu": Section(cpu.measure_use, cpu.use_lines),
    "processes": Section(cpu.measure_processes, cpu.process_lines),
    "cgroups": Section(cgroups.measure, cgroups.lines),
    "modules": Section(cpu.measure_modules, cpu.module_lines),
    "functions": Section(cpu.measure_functions, cpu.function_lines),
    "waits": Section(waits.measure, waits.lines),
    "disk": Section(disk.measure, disk.lines),
    "syscalls": Section(system_calls.measure, system_calls.lines),
    "network": Section(network.measure, network.lines),
    "tree": Section(tree.measure, tree.lines),
    "memory": Section(memory.measure, memory.lines),
    "limits": Section(limits.measure, limits.lines),
    "interrupts": Section(interrupts.measure, interrupts.lines),
    "regions": Section(regions.measure, regions.lines),
    "dotnet": Section(dotnet.measure, dotnet.lines),
    "calls": Section(calls.measure, calls.lines),
}


def all_lines(request: Request, results: dict[str, Any]) -> list[Line]:
    drawn = {name: BY_NAME[name].lines(request, result) for name, result in results.items()}
    empty = [name for name, lines in drawn.items() if not lines]
    holdings = holdings_lines(request) if "functions" in empty else []
    return [*holdings, *(line for lines in drawn.values() for line in lines), *lacking_lines(request, empty)]
