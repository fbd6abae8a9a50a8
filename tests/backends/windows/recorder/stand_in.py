"""Stands in for wpr.exe: refuses what its documentation forbids, and fails with the documented codes on demand.

WPR_STATE names a JSON file with the machine's state, which every call updates.
"""

import json
import os
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

INVALID, NOT_RUNNING, ALREADY_RUNNING = 0xC5600602, 0xC5583000, 0xC5583001
KEYWORDS = {
    "ProcessThread", "Loader", "CpuConfig", "SampledProfile", "CSwitch", "ReadyThread", "DPC", "Interrupt", "DiskIO",
    "DiskIOInit", "Filename", "FileIO", "FileIOInit", "HardFaults", "ProcessCounter", "MemoryInfo", "MemoryInfoWS",
    "NetworkTrace",
}  # fmt: skip


def start(state, instance, profile, *options):
    file, name = profile.split("!")
    root = ElementTree.parse(file).getroot()
    ids = {element.get("Id") for element in root.iter("Profile")}
    kernel = root.find(".//SystemProvider")
    state["keywords"], state["stacks"] = ([e.get("Value") for e in kernel.iter(tag)] for tag in ("Keyword", "Stack"))
    providers = {element.get("Id"): element for element in root.iter("EventProvider")}
    used = (providers[element.get("Value")] for element in root.iter("EventProviderId"))
    state["providers"] = {element.get("Name"): int(element.find(".//Keyword").get("Value"), 16) for element in used}
    if ids != {f"{name}.Verbose.File", f"{name}.Verbose.Memory"} or not set(state["keywords"]) <= KEYWORDS:
        return INVALID
    if options and (options[:2] != ("-filemode", "-recordtempto") or len(options) != 3):
        return INVALID
    if instance in state["running"]:
        return ALREADY_RUNNING
    # What is in memory shows in no folder of the recorder's.
    folder = options[2] if options else Path(state["etl"]).parent
    state["running"][instance] = str(shutil.copy(state["etl"], Path(folder, f"{instance}_Collector.etl")))
    shutil.copy(state["events_etl"], Path(folder, f"{instance}_Events.etl"))
    state["interval_while_recording"] = state["interval"]
    return 0


def answer(state, verb, *words):
    if failures := state["fail"].get(verb):
        return failures.pop(0)
    if verb == "-help":
        print("wpr -stop <filename> <description>", *state["stop_options"])
    elif verb == "-profint":
        print(f"Current Profile Interval = {state['interval']} [{state['interval'] / 10000:.4f}ms]")
    elif verb == "-setprofint" and 1221 <= int(words[0]) <= 10_000_000:
        state["interval"] = int(words[0])
    elif words[-2:-1] != ("-instancename",):
        return INVALID
    elif verb == "-start":
        return start(state, words[-1], *words[:-2])
    elif words[-1] not in state["running"]:
        return NOT_RUNNING
    elif verb == "-stop" and set(words[2:-2]) <= set(state["stop_options"]):
        shutil.move(state["running"].pop(words[-1]), words[0])
    elif verb == "-cancel":
        Path(state["running"].pop(words[-1])).unlink()
    else:
        return INVALID
    return 0


if __name__ == "__main__":
    path = Path(os.environ["WPR_STATE"])
    machine = json.loads(path.read_text())
    machine["calls"].append(sys.argv[1:])
    status = machine["status"] = answer(machine, *sys.argv[1:])
    path.write_text(json.dumps(machine))
    if status:
        print("\nMicrosoft Windows Performance Recorder\n\n\tEin Fehler ist aufgetreten.")
    # Elsewhere a status has 8 bits, and the test takes the rest from the state.
    sys.exit(status - (status >> 31 << 32) if os.name == "nt" else bool(status))
