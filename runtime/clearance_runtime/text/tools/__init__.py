"""Finding tool calls in a reply as it arrives. Text that only looks like a call stays content.

Streams are parsed on the HTTP loop, so no parser reads again at each token what it has held back.
"""

from clearance_runtime.text.tools.calls import ToolFormat
from clearance_runtime.text.tools.deepseek_v3 import DEEPSEEK_V3, DEEPSEEK_V31
from clearance_runtime.text.tools.deepseek_v32 import DEEPSEEK_V32
from clearance_runtime.text.tools.hermes import HERMES
from clearance_runtime.text.tools.llama3_json import LLAMA3_JSON
from clearance_runtime.text.tools.mistral import MISTRAL
from clearance_runtime.text.tools.pythonic import PYTHONIC
from clearance_runtime.text.tools.qwen3_coder import QWEN3_CODER

# By vLLM's names. The choices of --tool-call-parser are the same, and a test keeps them so.
TOOL_FORMATS: dict[str, ToolFormat] = {
    "deepseek_v3": DEEPSEEK_V3,
    "deepseek_v31": DEEPSEEK_V31,
    "deepseek_v32": DEEPSEEK_V32,
    "hermes": HERMES,
    "llama3_json": LLAMA3_JSON,
    "llama4_json": LLAMA3_JSON,
    "llama4_pythonic": PYTHONIC,
    "mistral": MISTRAL,
    "pythonic": PYTHONIC,
    "qwen3_coder": QWEN3_CODER,
    "qwen3_xml": QWEN3_CODER,
}
