"""`ngram` speculation beside plain decoding, one request at a time, on real weights."""

import argparse
import statistics
import time

from clearance_runtime import LLM, SamplingParams

PASSAGE = (
    "The harbour at dawn was quiet except for the gulls. Fishing boats rocked against the pier while their crews "
    "mended nets and loaded crates of ice. By seven the market had opened, and buyers from the inland towns walked "
    "between the stalls, comparing the night's catch and arguing about prices. The ferry left at eight, carrying "
    "schoolchildren, two tractors and the weekly post to the island, where the lighthouse keeper was already waiting."
)
CODE = """def summarise(orders):
    totals = {}
    for order in orders:
        if order["status"] == "cancelled":
            continue
        customer = order["customer"]
        totals[customer] = totals.get(customer, 0) + order["price"] * order["quantity"]
    return sorted(totals.items(), key=lambda item: item[1], reverse=True)
"""
TASKS = {
    "copying from the prompt": [
        f"Repeat this text exactly:\n\n{PASSAGE}",
        f"Rename the function to report and change nothing else:\n\n```python\n{CODE}```",
    ],
    "open chat": ["Why is the sky blue?", "Give me some advice for a first job interview.", "Tell me a short story."],
}


def run(llm: LLM, questions: list[str], max_tokens: int) -> tuple[float, list[list[int]]]:
    """Tokens a second, and the tokens. Prompts are in the prefix cache after the first round, so this is decoding."""
    params = SamplingParams(temperature=0, max_tokens=max_tokens)
    began = time.perf_counter()
    results = [llm.chat([{"role": "user", "content": text}], params, use_tqdm=False)[0] for text in questions]
    outputs = [result.outputs[0].token_ids for result in results]
    return sum(map(len, outputs)) / (time.perf_counter() - began), outputs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--draft-tokens", type=int, default=3)
    parser.add_argument("--max-tokens", type=int, default=96)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    plain = LLM(options.model)
    fast = LLM(options.model, speculative_config={"method": "ngram", "num_speculative_tokens": options.draft_tokens})

    print("| Task | Plain, tokens/s | ngram, tokens/s | Ratio (range) | Drafts accepted |\n|---|--:|--:|--:|--:|")
    for task, questions in TASKS.items():
        stats = fast.engine.stats
        drafted, accepted = stats.draft_tokens, stats.accepted_tokens
        if run(plain, questions, options.max_tokens)[1] != run(fast, questions, options.max_tokens)[1]:
            raise SystemExit(f"speculation changed the output of {task}")
        rates = [[run(llm, questions, options.max_tokens)[0] for llm in (plain, fast)] for _ in range(options.rounds)]
        ratios = [with_drafts / without for without, with_drafts in rates]
        without, with_drafts = (statistics.median(column) for column in zip(*rates, strict=True))
        share = (stats.accepted_tokens - accepted) / max(stats.draft_tokens - drafted, 1)
        ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| {task} | {without:.0f} | {with_drafts:.0f} | {ratio} | {share:.0%} |")


if __name__ == "__main__":
    main()
