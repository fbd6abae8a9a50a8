"""The environment that `record --runtimes` gives the command, so that JIT compilers name their code."""

from collections.abc import Mapping

_OPTIONS = {
    # Before Java 17 there is no perf map, and an unknown option would keep the JVM from starting.
    "JAVA_TOOL_OPTIONS": "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit "
    "-XX:+PreserveFramePointer",
    # Plain --perf-basic-prof would also leave a log file in the command's working folder.
    "NODE_OPTIONS": "--perf-basic-prof-only-functions --interpreted-frames-native-stack",
}
# 3 asks for the map alone: .NET 10 breaks off its jitdump. Without tiers, all of a method's code has one name.
_DOTNET_SETTINGS = {"PerfMapEnabled": "3", "PerfMapShowOptimizationTiers": "0"}
_DOTNET_PREFIXES = ("DOTNET_", "COMPlus_")  # the second is for versions before 6


def runtime_switches(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables to set on top of `environment`. Where the user chose otherwise, that choice wins."""
    switches = {name: f"{ours} {environment.get(name, '')}".strip() for name, ours in _OPTIONS.items()}
    for setting, value in _DOTNET_SETTINGS.items():
        names = [prefix + setting for prefix in _DOTNET_PREFIXES]
        if environment.keys().isdisjoint(names):
            switches |= dict.fromkeys(names, value)
    return switches
