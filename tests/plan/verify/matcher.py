"""Makes a Parrot embed or rerank. It knows the topic of each text, and a test chooses its faults."""

from clearance.verify.meanings import PAIRS
from tests.plan.verify.parrot import Row


def topic(text):
    return next(index for index, pair in enumerate(PAIRS) if any(each in text for each in pair))


def matcher(path, is_wrong=lambda row: False, wrong=0.3, refusal=(404, {})):
    """An `intercept` that serves `path`. Where `is_wrong(row)`, each number is `wrong`."""
    seen = set()

    def intercept(asked, body):
        if not body or asked != path:
            return body and refusal
        texts = body.get("input") or body["documents"]
        items = []
        for index, text in enumerate(texts):
            vector = [float(index == topic(text)) for index in range(len(PAIRS))]
            if is_wrong(Row(text, len(text.split()), index, len(texts), text in seen and text[0].isdigit())):
                vector = [wrong] * len(PAIRS)
            score = vector[topic(body.get("query", text))]
            items.insert(0, {"index": index, "embedding": vector, "relevance_score": score})
        seen.update(texts)
        return 200, {"data": items, "results": items, "usage": {"total_tokens": len(" ".join(texts).split())}}

    return intercept
