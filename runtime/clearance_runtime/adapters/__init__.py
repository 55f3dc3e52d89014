"""LoRA adapters: PEFT's files, the slots that hold them beside the weights, and which adapter has which slot."""
