"""The adapters that an engine knows, by the numbers that sequences give."""

import os

from clearance.inputs.adapters import Adapter
from clearance_runtime.adapters.files import AdapterFiles, fetch_config
from clearance_runtime.adapters.table import SlotTable
from clearance_runtime.engine.startup import Ranks, Survey, check_saved_layers, inspect_adapter
from clearance_runtime.errors import RequestError, StartupError
from clearance_runtime.lora_request import LoRARequest


class Adapters:
    def __init__(self, survey: Survey, ranks: Ranks, table: SlotTable) -> None:
        self._survey, self._ranks, self._table = survey, ranks, table
        self._files: dict[int, AdapterFiles] = dict(enumerate(survey.adapters, 1))
        self._last_number = len(self._files)
        self._requested: dict[tuple[int, Adapter], int] = {}
        for number in self._files:  # the ranks have loaded as many as there are slots
            if survey.plan.lora and number <= survey.plan.lora.max_loras:
                table.place(number, ())
        table.unloaded.clear()

    def number_of(self, request: LoRARequest) -> int:
        """Its files are checked when it is first seen."""
        adapter = Adapter(request.lora_name, os.fspath(request.lora_path))
        key = request.lora_int_id, adapter
        if request.load_inplace or key not in self._requested:
            number = self._add(adapter)
            self._files.pop(self._requested.get(key, 0), None)
            self._requested[key] = number
        return self._requested[key]

    def _add(self, adapter: Adapter) -> int:
        """No number is given twice, so the prefix cache never takes one adapter's blocks for another's."""
        survey = self._survey
        if survey.plan.lora is None:
            raise RequestError("the engine was started without enable_lora", "lora_request")
        try:
            config = fetch_config(adapter, survey.launch.options.download_dir)
            files = inspect_adapter(config, survey.launch, survey.target, survey.plan)
            check_saved_layers(survey, [files])
        except StartupError as error:
            raise RequestError(error.message, "lora_request") from error
        self._last_number += 1
        self._files[self._last_number] = files
        return self._last_number

    def require(self, number: int) -> None:
        """That a sequence of this adapter can run."""
        lora, files = self._survey.plan.lora, self._files.get(number)
        if lora is None or files is None:
            raise RequestError(f"the engine has no adapter number {number}", "model")
        if len(self._files) > lora.max_cpu_loras and files.has_changed:  # so it may have to be read again
            raise RequestError(f"the files of the adapter {files.name} have changed since it was loaded", "model")

    def load_placed(self) -> None:
        """Before a step. The device runs its work in order, so a step in flight still has the slot's last tenant."""
        for slot, number in list(self._table.unloaded.items()):
            if files := self._files.get(number):
                self._ranks.call("load_adapter", slot, number, files)
            del self._table.unloaded[slot]
