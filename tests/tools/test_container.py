import pytest

from tools.cluster.container import ConfigError, Substitutions, command, environment, expand

OBJECTS = {("secrets", "hub"): {"token": "t"}, ("configmaps", "all"): {"A": "1"}}


def read(kind, name):
    return OBJECTS.get((kind, name))


@pytest.mark.parametrize(
    ("text", "expanded"),
    [("$(A)", "1"), ("$$(A)", "$(A)"), ("$(UNSET)", "$(UNSET)"), ("$$$(A)", "$1"), ("$A $(", "$A $("), ("$$", "$")],
)
def test_expansion_follows_kubernetes(text, expanded):
    assert expand(text, {"A": "1"}) == expanded


def test_a_variable_sees_only_those_before_it():
    container = {
        "command": ["run", "$(B)"],
        "envFrom": [{"configMapRef": {"name": "all"}, "prefix": "X_"}],
        "env": [
            {"name": "B", "value": "$(X_A)$(T)"},
            {"name": "T", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "token"}}},
            {"name": "O", "valueFrom": {"secretKeyRef": {"name": "none", "key": "token", "optional": True}}},
        ],
    }
    env = environment(container, {}, read)

    assert env == {"X_A": "1", "B": "1$(T)", "T": "t"}
    assert command(container, env) == ["run", "1$(T)"]


@pytest.mark.parametrize(
    ("name", "key", "message"), [("none", "token", 'secret "none" not found'), ("hub", "x", "key x in Secret hub")]
)
def test_a_missing_secret_reads_as_the_kubelets_does(name, key, message):
    variable = {"name": "T", "valueFrom": {"secretKeyRef": {"name": name, "key": key}}}

    with pytest.raises(ConfigError, match=message):
        environment({"env": [variable]}, {}, read)


def test_only_the_address_and_whole_path_prefixes_are_substituted():
    substitute = Substitutions("127.1.2.3", {"/cache": "/a", "/cache/hub": "/b"}).apply
    words = ["0.0.0.0", "/cache", "/cache/home", "/cache/hub/x", "/cached", "org/cache"]

    assert list(map(substitute, words)) == ["127.1.2.3", "/a", "/a/home", "/b/x", "/cached", "org/cache"]
