"""`slangdiff translate`: where the text goes."""

from __future__ import annotations

import json
import os
import sys
from argparse import Namespace
from dataclasses import fields

from slangdiff.backends import BACKENDS, DEFAULT
from slangdiff.cli.files import read_shader, write_all
from slangdiff.cli.options import STAGES
from slangdiff.compilation import Compilation
from slangdiff.emit.render import overriding_files
from slangdiff.emit.standalone import Unit
from slangdiff.errors import Error
from slangdiff.translation import Options, translated

_STDOUT = "-"


def main(options: Namespace) -> int:
    if options.templates and not os.path.isdir(options.templates):
        raise Error(f"--templates: {options.templates} is not a folder")
    templates = overriding_files(options.templates) if options.templates else []
    if options.templates and not templates:
        example = f"a name such as {DEFAULT}/module.{BACKENDS[DEFAULT].target().extension}.j2"
        print(f"warning: --templates: {options.templates} overrides nothing: a template has {example}", file=sys.stderr)
    compilation = read_shader(options.file, options)
    with compilation.working():
        units, translation = translated(
            compilation, Options(**{x.name: getattr(options, x.name) for x in fields(Options)})
        )
        dump = _dump(compilation, units, options.dump_ir) if options.dump_ir else None

    texts = {options.output or _STDOUT: translation.source}
    if options.reflect:
        texts[options.reflect] = json.dumps(translation.reflection, indent=2) + "\n"
    printed = texts.pop(_STDOUT, "")
    write_all({path: text.encode() for path, text in texts.items()}, compilation, templates)
    if options.explain:
        print(translation.explanation.rstrip(), file=sys.stderr)
    sys.stdout.write(dump or printed)
    return 0


def _dump(compilation: Compilation, units: list[Unit], chosen: str) -> str:
    sections = []
    for unit in units:
        for mode, export in (unit.modes or {"entry point": unit.export}).items():
            stages = compilation.pipeline.stages(export.function)
            for stage in STAGES if chosen == "all" else (chosen,):
                sections.append(f"// {unit.export.name}, {mode}: {stage}\n{stages[stage].rstrip()}\n")
    return "\n".join(sections)
