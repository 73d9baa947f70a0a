"""Prints the ledger of a folder of SDK headers: `python ledger.py sdk/include`.

The C compiler gives every number. A declaration that this file cannot read is an error, so nothing
can enter the ABI without entering the ledger.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

COMPILER = os.environ.get("CC", "cc")
PROGRAM = r"""
#include <stdio.h>
#define TEXT(name, value) printf("%s \"%s\"\n", name, value);
#define NUMBER(name, value) printf("%s %lld\n", name, (long long)(value));
#define STRUCT(type) printf("%s %zu bytes\n", #type, sizeof(type));
#define FIELD(type, field, declared) \
  printf("%s.%s %zu+%zu %s\n", #type, #field, offsetof(type, field), \
         sizeof(((type*)0)->field), declared);
int main(void) {
"""


def output_of(*command, text=None):
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def own_lines(preprocessed):
    """Those that come from the ABI's headers."""
    inside = False
    for line in preprocessed.splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            inside = "/plugbench/abi/" in marker[1]
        elif inside:
            yield line


def name_and_type(declaration):
    """The type has no parameter names, which are no part of the ABI."""
    declaration = " ".join(declaration.split())
    if function := re.fullmatch(r"([\w *]+?) ?(?:\(\*(\w+)\)|(\b\w+))\(([\w *,]+)\)", declaration):
        types = [re.sub(r"(?<=\S) \w+$", "", each.strip()) for each in function[4].split(",")]
        return function[2] or function[3], f"{function[1]}({', '.join(types)})"
    if plain := re.fullmatch(r"([\w *]+) (\w+)", declaration):
        return plain[2], plain[1]
    raise ValueError(f"the ledger cannot hold `{declaration}`")


def macro_statements(line):
    if not (macro := re.fullmatch(r"#define (\w+)(\(.*?\))? ?(.*)", line)):
        raise ValueError(f"the ledger cannot hold `{line}`")
    name, parameters, body = macro.groups()
    if parameters:
        return [f'puts("{name} {parameters} {body}");']
    if not body.strip():  # an include guard
        return []
    return [f'{"TEXT" if body.startswith(chr(34)) else "NUMBER"}("{name}", {name})']


def declaration_statements(code):
    code = re.sub(r"__attribute__\(\(.*?\)\)\)|struct \w+;", "", code)
    struct = re.compile(r"typedef struct (\w+) \{([^{}]*)\} \1;")
    for name, body in struct.findall(code):
        yield f"STRUCT({name})"
        for declaration in body.split(";")[:-1]:
            field, declared = name_and_type(declaration)
            yield f'FIELD({name}, {field}, "{declared}")'
    for declaration in struct.sub("", code).split(";")[:-1]:
        name, declared = name_and_type(declaration.strip().removeprefix("typedef"))
        yield f'puts("{name} {declared}");'


def read_entries(text):
    return dict(line.split(" ", 1) for line in text.splitlines() if not line.startswith("#"))


def ledger_of(include):
    """Each name, with its value, or with its offset, size and type."""
    headers = sorted(Path(include, "plugbench/abi").glob("*.h"))
    source = "".join(f"#include <plugbench/abi/{header.name}>\n" for header in headers)
    compiler = [COMPILER, "-std=c99", f"-I{include}", "-xc"]
    lines = list(own_lines(output_of(*compiler, "-E", "-dD", "-", text=source)))
    statements = [each for line in lines if line.startswith("#") for each in macro_statements(line)]
    statements += declaration_statements(" ".join(x for x in lines if not x.startswith("#")))
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "ledger")
        output_of(
            *compiler, "-", "-o", program, text=source + PROGRAM + "\n".join(statements) + "}"
        )
        return read_entries(output_of(program))


def may_grow(name, entries):
    """The size of a struct that starts with `size`, as a macro or as the compiler has it."""
    struct = "Pb" + name.removeprefix("PB_").removesuffix("_SIZE").title().replace("_", "")
    return f"{name}.size" in entries or (name.endswith("_SIZE") and f"{struct}.size" in entries)


def breaches(old, new):
    """What would break a plugin that was built with the old entries."""
    found = []
    for name, before in old.items():
        now = new.get(name)
        grown = now and may_grow(name, old) and int(now.split()[0]) > int(before.split()[0])
        if now != before and not grown:
            found.append(f"{name} was {before}, and is {now or 'gone'}")
    for name in sorted(new.keys() - old.keys()):
        struct, dot, _ = name.partition(".")
        if dot and struct in old:
            start, end = int(new[name].split("+")[0]), int(old[struct].split()[0])
            if not may_grow(struct, old) or start < end:
                found.append(f"{name} is new, and not after the end of a struct that has `size`")
    return found


if __name__ == "__main__":
    print("# The plugin ABI on 64-bit Linux. A field has its offset+size in bytes, and its type.")
    for entry in ledger_of(sys.argv[1]).items():
        print(*entry)
