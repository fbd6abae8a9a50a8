"""The environment that `record --runtimes` gives the command, so that JIT compilers name their code."""

from collections.abc import Mapping

_OPTIONS = {
    # Before Java 17 there is no perf map, and an unknown option would keep the JVM from starting.
    "JAVA_TOOL_OPTIONS": "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit "
    "-XX:+PreserveFramePointer",
    # Plain --perf-basic-prof would also leave a log file in the command's working folder.
    "NODE_OPTIONS": "--perf-basic-prof-only-functions --interpreted-frames-native-stack",
}
# 1 asks for a jitdump as well as the map. Before .NET 6 the prefix was COMPlus_.
_SETTINGS = {"DOTNET_PerfMapEnabled": "1", "COMPlus_PerfMapEnabled": "1"}


def runtime_switches(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables to set on top of `environment`. Where the user chose otherwise, that choice wins."""
    options = {name: f"{ours} {environment.get(name, '')}".strip() for name, ours in _OPTIONS.items()}
    return options if environment.keys() & _SETTINGS.keys() else options | _SETTINGS
