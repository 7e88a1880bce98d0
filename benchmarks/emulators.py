"""Builds an export for a controller with the real cross-compiler, and runs it in an emulator."""

import re
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Werror"]
UNUSED_DROPPED = ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
CORES = {"Cortex-M0": ["-mcpu=cortex-m0"], "Cortex-M4": ["-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16", "-mfloat-abi=hard"]}
RAM, SIZE = 0x20000000, 0x100000
INPUTS, OUTPUTS, STACK, EXIT = RAM + SIZE // 2, RAM + SIZE * 5 // 8, RAM + SIZE, SIZE - 4

ARM_MAIN = """
#include "{name}.h"
static {name}_state state;
void reset(void) {{ {name}_reset(&state); }}
int step(const void *in, void *out) {{ return {name}_{function}(&state, in, out); }}
"""
AVR_PRINTING = """
#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
#include <stdlib.h>

static void print(long number)
{
    char text[12];
    for (char *c = ltoa(number, text, 10);; c++) {
        while (!(UCSR0A & 1 << UDRE0)) {}
        UDR0 = *c ? *c : '\\n';
        if (!*c)
            return;
    }
}

static void run(void);

int main(void)
{
    UCSR0B = 1 << TXEN0;
    run();
    cli();
    sleep_mode(); /* with interrupts off, this ends the simulation */
}
"""
AVR_ROWS = """
#include "{name}.h"
static {name}_state state;
static const {kind} rows[] PROGMEM = {{{values}}};

static void run(void)
{{
    for (int row = 0; row < {count}; row++) {{
        {kind} in[{name}_INPUTS], out[{name}_OUTPUTS];
        memcpy_P(in, rows + row * {name}_INPUTS, sizeof in);
        if (row % {steps} == 0)
            {name}_reset(&state);
        TCCR1B = 1 << CS11 | 1 << CS10; /* a tick is 64 cycles */
        TCNT1 = 0;
        {name}_{function}(&state, in, out);
        print(64L * TCNT1);
        for (int i = 0; i < {name}_OUTPUTS; i++)
            print(out[i] * {gain});
    }}
}}
"""


def lacking() -> list[str]:
    """The tools that are not installed."""
    tools = [tool for tool in ("arm-none-eabi-gcc", "avr-gcc", "simavr") if not shutil.which(tool)]
    return tools + ["unicorn"] * (not find_spec("unicorn"))


def tool(folder: Path, *command: object) -> str:
    done = subprocess.run([*map(str, command)], cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[:3000]
    return done.stdout + done.stderr


def sizes(folder: Path, prefix: str) -> tuple[int, int]:
    """The bytes of flash and of static RAM in the program that was last built."""
    text, data, zeroed = map(int, tool(folder, f"{prefix}-size", "program.elf").splitlines()[1].split()[:3])
    return text + data, data + zeroed


class Arm:
    """The export `NAME.c` in a folder, linked with nothing that `function` does not need."""

    def __init__(self, folder: Path, name: str, core: str, *flags: str, function: str = "step_integer") -> None:
        import unicorn
        from unicorn import arm_const

        (folder / "main.c").write_text(ARM_MAIN.format(name=name, function=function))
        layout = ["-nostartfiles", "-Wl,-Ttext=0,-e,step,-u,reset", f"-Wl,-Tdata={RAM:#x}", *UNUSED_DROPPED]
        sources = ["main.c", f"{name}.c", "-lm", "-o", "program.elf"]
        tool(folder, "arm-none-eabi-gcc", *STRICT, "-O2", "-mthumb", *CORES[core], *flags, *layout, *sources)
        tool(folder, "arm-none-eabi-objcopy", "-O", "binary", "-R", ".data", "program.elf", "program.bin")
        listed = re.findall(r"^(\w+) \w (\S+)$", tool(folder, "arm-none-eabi-nm", "program.elf"), re.MULTILINE)
        self.symbols = {symbol: int(address, 16) for address, symbol in listed}
        self.flash, self.ram = sizes(folder, "arm-none-eabi")
        self.cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
        self.cpu.ctl_set_cpu_model(getattr(arm_const, f"UC_CPU_ARM_{core.upper().replace('-', '_')}"))
        self.cpu.mem_map(0, SIZE, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        self.cpu.mem_map(RAM, SIZE)
        self.cpu.mem_write(0, (folder / "program.bin").read_bytes())
        self.cpu.mem_write(RAM, b"\xa5" * SIZE)  # so that a value which `reset` misses shows

    def call(self, symbol: str) -> None:
        from unicorn import arm_const

        for register, value in {"R0": INPUTS, "R1": OUTPUTS, "SP": STACK, "LR": EXIT | 1}.items():
            self.cpu.reg_write(getattr(arm_const, f"UC_ARM_REG_{register}"), value)
        self.cpu.emu_start(self.symbols[symbol] | 1, EXIT)

    def run(self, sequence: np.ndarray, outputs: int) -> np.ndarray:
        """The outputs at each step after a reset."""
        self.call("reset")
        answers = []
        for row in sequence:
            self.cpu.mem_write(INPUTS, row.tobytes())
            self.call("step")
            answers.append(np.frombuffer(self.cpu.mem_read(OUTPUTS, outputs * row.itemsize), row.dtype))
        return np.array(answers)

    def instructions(self, row: np.ndarray) -> int:
        """How many one step takes."""
        import unicorn

        executed = []
        self.call("reset")
        self.cpu.mem_write(INPUTS, row.tobytes())
        hook = self.cpu.hook_add(unicorn.UC_HOOK_CODE, lambda *_: executed.append(1))
        self.cpu.ctl_flush_tb()  # code that has run before was translated without the hook
        self.call("step")
        self.cpu.hook_del(hook)
        return len(executed)


def on_avr(folder: Path, name: str, program: str) -> list[int]:
    """Runs a C function `run` with the export on an ATmega328P, and returns the numbers that it passes to `print`."""
    (folder / "main.c").write_text(AVR_PRINTING + program)
    sources = ["main.c", f"{name}.c", "-lm", "-o", "program.elf"]
    tool(folder, "avr-gcc", *STRICT, "-Os", "-mmcu=atmega328p", *UNUSED_DROPPED, *sources)
    printed = re.sub(r"\x1b\[\d+m", "", tool(folder, "simavr", "-m", "atmega328p", "-f", "16000000", "program.elf"))
    return [int(number) for number in re.findall(r"^(-?\d+)\.*$", printed, re.MULTILINE)]


def rows_on_avr(folder: Path, name: str, sequences: np.ndarray) -> tuple[np.ndarray, int]:
    """The outputs for inputs of [sequences, steps, inputs], and the cycles of the first step, to the nearest 64.

    Integers go through `NAME_step_integer`. Floats go through `NAME_step`, and come back rounded to millionths.
    """
    count, steps, _ = sequences.shape
    is_integer = sequences.dtype.kind == "i"
    kind, function, gain = ("int16_t", "step_integer", 1) if is_integer else ("float", "step", 1e6)
    words = {"name": name, "kind": kind, "function": function, "gain": gain, "count": count * steps, "steps": steps}
    printed = on_avr(folder, name, AVR_ROWS.format(values=", ".join(map(str, sequences.flat)), **words))
    return np.reshape(printed, (count, steps, -1))[..., 1:] / gain, printed[0]
