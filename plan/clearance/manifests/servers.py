"""Finds the server command behind shells, wrappers and modules."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from clearance.manifests.docker import docker_run
from clearance.manifests.shell import Script, ShellError
from clearance.settings import UNRESOLVED

OPENAI_MODULE = "vllm.entrypoints.openai.api_server"
MAX_SHELLS = 4  # one inside another

_SHELLS = frozenset({"sh", "bash", "dash", "ash", "zsh"})
_WRAPPERS = frozenset(
    {"exec", "env", "nohup", "time", "timeout", "tini", "dumb-init", "numactl", "taskset", "stdbuf", "nice", "setsid"}
    | {"uv", "uvx", "conda", "gosu", "sudo", "command", "nsys", "opentelemetry-instrument", "nvidia_entrypoint.sh"}
)
_TALKERS = frozenset({"echo", "printf", "pgrep", "pkill", "grep", "sed", "pip", "pip3"})  # they only mention a server
_OPENING, _CLOSING = frozenset({"if", "for", "while", "until", "case"}), frozenset({"fi", "done", "esac"})
_KEYWORDS = _OPENING | _CLOSING | {"then", "else", "elif", "do", "!", "{", "}"}
_PYTHON = re.compile(r"python[0-9.]*")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_POSITIONAL = re.compile(r"\$\{?[0-9@*]")
_INSTALL = re.compile(r"\bpip3? install\b.*\s(vllm([=<>~\[@ ]|$)|\S*/vllm[-.@]\S*(whl|git\S*))")
_MENTION = re.compile(r"\bvllm\s+serve\b|\bvllm\.entrypoints\b")


@dataclass(frozen=True)
class Server:
    engine: str
    args: tuple[str, ...]
    env: Mapping[str, str | None]
    module: str | None = None
    in_shell: bool = False
    env_open_ended: bool = False  # a sourced file may have set anything
    preamble: tuple[str, ...] = ()  # programs that run before or around it
    lost: tuple[str, ...] = ()  # flags that were meant for it, and that the shell keeps from it
    reinstalled: bool = False  # the script installs a vLLM of its own over the image's
    image: str | None = None  # under `docker run`


@dataclass(frozen=True)
class Opaque:
    """A server may start here, but we cannot tell how."""

    reason: str
    certain: bool = True  # False for a script that gives no sign of what it starts


Found = Server | Opaque | None


def find_server(words: Sequence[str], env: Mapping[str, str | None], shells: int = 0) -> Found:
    env = dict(env)
    wrappers: list[str] = []
    for index, word in enumerate(words):
        program, rest = word.rpartition("/")[2], tuple(words[index + 1 :])
        if assignment := _ASSIGNMENT.fullmatch(word):
            env[assignment[1]] = _known(assignment[3])
        elif program in ("vllm", "clearance") or program in _SHELLS or _PYTHON.fullmatch(program):
            found = _start(program, rest, env, shells)
            return replace(found, preamble=(*wrappers, *found.preamble)) if isinstance(found, Server) else found
        elif program in ("docker", "podman") and shells < MAX_SHELLS and (found := _in_docker(rest, shells)):
            return found
        elif program in _WRAPPERS:
            wrappers += [program] * (program not in ("exec", "env"))
        elif not wrappers and not word.startswith("-"):
            if program not in _TALKERS and _MENTION.search(" ".join(words)):
                return Opaque(f"the server is started through {program}")
            is_script = program.endswith((".sh", ".py")) or UNRESOLVED in program
            return Opaque(f"{program} cannot be read", certain=False) if is_script else None
    return None


def entry_point(engine: str, args: Sequence[str], env: Mapping[str, str | None]) -> Server:
    """The official image's was the module for as long as `vllm serve` refused --model."""
    by_flag = engine == "vllm" and any(word.partition("=")[0] == "--model" for word in args)
    return Server(engine, tuple(args), env, OPENAI_MODULE if by_flag else None)


def _in_docker(words: Sequence[str], shells: int) -> Found:
    run = docker_run(words)
    if run is None:
        return None
    env = {name: value and _known(value) for name, value in run.env.items()}
    found: Found = entry_point("vllm", run.words, env)
    if run.entry_point is not None:
        found = find_server([*filter(None, [run.entry_point]), *run.words], env, shells + 1)
    if not isinstance(found, Server):
        return found
    return replace(found, image=run.image, env_open_ended=found.env_open_ended or run.env_open_ended)


def _start(program: str, rest: tuple[str, ...], env: Mapping[str, str | None], shells: int) -> Found:
    if program in ("vllm", "clearance"):
        return Server(program, rest[1:], env) if rest[:1] == ("serve",) else None
    if program in _SHELLS:
        option = next((index for index, word in enumerate(rest) if re.fullmatch(r"-[a-z]*c[a-z]*", word)), None)
        script = () if option is None else rest[option + 1 :]
        script = script[1:] if script[:1] == ("--",) else script
        if not script or shells == MAX_SHELLS:
            return Opaque("its script cannot be read", certain=False)
        if script[:2] == ("vllm", "serve"):
            return Opaque(f"{program} -c runs only its first argument, so `vllm` starts without `serve`")
        found = find_in_script(script[0], env, script[1:], shells + 1)
        if isinstance(found, Server) and not _POSITIONAL.search(script[0]):
            return replace(found, lost=(*found.lost, *_flags(script[1:])))
        return found
    first = next((index for index, word in enumerate(rest) if word == "-m" or not word.startswith("-")), None)
    if first is None or rest[first] != "-m":
        return find_server(rest[first:], env, shells) if first is not None and shells < MAX_SHELLS else None
    module, args = "".join(rest[first + 1 : first + 2]), rest[first + 2 :]
    if module in ("vllm", "vllm.entrypoints.cli.main", "vllm.scripts"):
        return _start("vllm", args, env, shells)
    if module.startswith("vllm.entrypoints.") and module.endswith("server"):
        return Server("vllm", args, env, module)
    return Opaque(f"the module {module} has flags of its own") if "vllm" in module.split(".") else None


@dataclass
class _Scope:
    variables: dict[str, str | None]
    exported: set[str]
    open_ended: bool = False
    programs: list[str] = field(default_factory=list)

    @property
    def env(self) -> dict[str, str | None]:
        return {name: self.variables.get(name) for name in self.exported}

    def apply(self, words: list[str], *, certain: bool) -> bool:
        """Take in a command that only sets variables, and say whether it was one."""
        if words[0] in ("source", ".", "eval"):
            self.open_ended = True
            return False
        if words[0] in ("read", "unset"):
            self.variables |= dict.fromkeys(words[1:])
            self.exported -= set(words[1:]) if certain and words[0] == "unset" else set()
            return True
        declares = words[0] in ("export", "declare", "local", "readonly")
        if not declares and not all(map(_ASSIGNMENT.fullmatch, words)):
            return False
        for word in words[declares:]:
            if assignment := _ASSIGNMENT.fullmatch(word):
                self.variables[assignment[1]] = _known(assignment[3]) if certain and not assignment[2] else None
            if words[0] == "export":
                self.exported.add(word.partition("=")[0])
                self.open_ended |= word.startswith(UNRESOLVED)
        return True


def find_in_script(
    text: str, env: Mapping[str, str | None], positional: Sequence[str] | None, shells: int = 1
) -> Found:
    scope = _Scope(dict(env), set(env))
    servers: list[Server | Opaque] = []
    doubt: Opaque | None = None
    depth, before, reinstalled = 0, "", False
    try:
        for words, operator in Script(text, scope.variables, positional).commands():
            while words and words[0] in _KEYWORDS:
                depth += (words[0] in _OPENING) - (words[0] in _CLOSING)
                words = words[1:]
            certain, before = depth <= 0 and before != "||", operator
            if not words or scope.apply(words, certain=certain):
                continue
            if words[0].startswith("-") and servers and isinstance(servers[-1], Server):  # a backslash is missing
                servers[-1] = replace(servers[-1], lost=(*servers[-1].lost, *_flags(words)))
                continue
            reinstalled |= _INSTALL.search(" ".join(words[:100])[:2000]) is not None
            found = find_server(words, scope.env, shells)
            if isinstance(found, Server):
                open_ended, preamble = found.env_open_ended or scope.open_ended, (*scope.programs, *found.preamble)
                server = replace(found, in_shell=True, env_open_ended=open_ended, preamble=preamble)
                server = replace(server, reinstalled=reinstalled or found.reinstalled)
                servers.append(server if certain else Opaque("the script starts the server in a branch or a loop"))
            elif found and found.certain:
                servers.append(found)
            else:
                doubt = found or doubt
                is_script = words[0] in _SHELLS and len(words) > 1
                scope.programs.append(words[is_script].replace(UNRESOLVED, ""))
    except ShellError as error:
        return Opaque(f"the script cannot be split: {error}", certain=_MENTION.search(text) is not None)
    if len(servers) > 1:
        return Opaque("the script has several server commands")
    if not servers and doubt and any(_MENTION.search(value or "") for value in scope.variables.values()):
        return Opaque("the script builds its command in a variable")
    return servers[0] if servers else doubt


def _flags(words: Sequence[str]) -> list[str]:
    return [word.partition("=")[0][:80] for word in words if word.startswith("-") and word.strip("-")]


def _known(value: str) -> str | None:
    return None if UNRESOLVED in value else value
