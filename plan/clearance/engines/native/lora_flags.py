"""vLLM's flags for LoRA: those that our engine takes, each with its line of --help, and why it has none of the rest."""

from clearance.flags.table import Absence, Flag, switch

MOST_RANK = 512

LORA_FLAGS = (
    (switch("--enable-lora"), "keep slots for LoRA adapters"),
    (Flag("--lora-modules", nargs="+"), "the adapters to serve: NAME=PATH, or JSON with a name and a path"),
    (Flag("--max-loras", "int", ge=1, le=1024), "the slots, and so the most adapters in a batch"),
    (Flag("--max-lora-rank", "int", ge=1, le=MOST_RANK), "the highest rank that a slot holds"),
    (Flag("--max-cpu-loras", "int", ge=1, le=2**16, nullable=True), "the most adapters that stay in memory"),
    (Flag("--lora-dtype", choices=("auto", "float16", "bfloat16", "float32")), "the type of the adapters' weights"),
    (Flag("--enable-lora-embedding-modules", "switch"), "always so: an adapter may change the embedding and the head"),
    (Flag("--lora-split-k-reduction", choices=("kernel",)), "always so: partial sums are added in a fixed order"),
)

_EVERY_LAYER = Absence(": it applies every layer that an adapter has", "remove it")
_NO_EXPERTS = Absence(": it has no LoRA for routed experts", "remove it")
_NO_TOWERS = Absence(": it has no LoRA for images", "remove it")
LORA_ABSENCES = {
    "--lora-target-modules": _EVERY_LAYER,
    "--no-enable-lora-embedding-modules": _EVERY_LAYER,
    "--max-expert-lora-rank": _NO_EXPERTS,
    "--enable-mixed-moe-lora-format": _NO_EXPERTS,
    "--enable-moe-shared-loras": _NO_EXPERTS,
    "--enable-tower-connector-lora": _NO_TOWERS,
    "--default-mm-loras": _NO_TOWERS,
    "--fully-sharded-loras": Absence(": every rank holds the narrow side of an adapter whole", "remove it"),
    "--specialize-active-lora": Absence(": one graph serves any mix of adapters", "remove it"),
    "--enable-lora-bias": Absence(": it refuses an adapter that trains biases", "remove it"),
    "--lora-extra-vocab-size": Absence(": it refuses an adapter that adds tokens", "remove it"),
    "--max-lora-cls-labels": Absence(": it refuses an adapter with a classifier", "remove it"),
}
