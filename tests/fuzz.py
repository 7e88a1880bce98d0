"""Fuzz one of netdsl's own parsers: `python tests/fuzz.py TARGET SECONDS`, with the `fuzz` extra installed.

A file must either open, wire and predict, or be refused with a `netdsl.Error`. Anything else is a finding: the first
input of each kind is kept in the folder that the run names, and the run goes on. `NETDSL_TEST_DATA` adds real files
to the seeds. SECONDS counts the processor's time.
"""

import hashlib
import math
import os
import pkgutil
import random
import re
import signal
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import onnx_graphs

ROOT = Path(__file__).parent.parent
LONGEST = 6000  # bytes in an input
PATIENCE = 20  # CPU seconds for one input, under instrumentation
NUMBERS = b"0 1 2 3 -1 -0 0.5 1e-320 1e39 1e308 1e999 nan inf 65536 2147483648 1e18 99999999999999999999".split()
ODDITIES = [*b'_ ? "" [] [[]] {} () none null true \\ \0 \xff \xc2\xb2 \xd9\xa3 \\u0000 \\ud800'.split(), b"\n", b""]
NUMBER, WORD = re.compile(rb"\b\d+(?:\.\d+)?(?:e-?\d+)?"), re.compile(rb"[A-Za-z_]\w*")
MARK, ITEM = re.compile(rb"<?->|[^\w ]"), re.compile(rb"[,*+] ?[^,*+\n]*")
LINE = re.compile(rb".*?(?:\n|\\n|$)")  # a model file's spec is in a JSON string

# ---- Seeds

FORMULAS = [
    "x * sigmoid(2 * x) + pi",
    "where(x > 0, log(1 + abs(x)), exp(x) - 1) ^ 2",
    "clip(x, -1, 1) / sqrt(mean(x * x) + 1e-5)",
    "max(x, 0.1 * x) - min(sin(x), cos(x)) * sum(x)",
    "softmax(x) * learn(1) + radial(x, width=2) - winner(-x)",
    "x[0] * x[1:3] + f[0:2]@1",
    "(x <= 1) * (x != 0) - -x ^ -0.5 + step(x) * leaky_relu(x, slope=0.2)",
    "decay(0.5, 0.01) * ramp(1, 2) + 9 ^ 9 / 3",
]
# The places where a formula may stand.
SETTINGS = [
    "network n {\n input x[3]\n output f[_] = FORMULA\n}",
    "network n {\n input x[3]\n output f[2] = FORMULA\n}",
    "activation a(x) = FORMULA\nnetwork n = 2-3-1: hidden=a",
    "rule r(x=1) = w * pre * (FORMULA)\nnetwork n {\n input i[2]\n output y\n i -> y: rule=r\n}",
    "loss l(x=1) = (post - target) * (FORMULA)\nnetwork n {\n input i[2]\n output y: loss=l\n i -> y\n}",
    "let x = 2\nlet k = FORMULA\nnetwork n {\n input i[k]\n output y\n i -> y: weights=k\n}",
    "let x = 2\nnetwork n = 1-1\ntrain sgd: rate=FORMULA",
    "network n = 1-1\ndata: rows=5, target=t {\n x = ramp(-2, 2)\n t = FORMULA\n}",
]
EDGE_LIST_SETTINGS = [
    'output n[_]: tanh\nn -> n: edges("e.csv", weight=weight), delay=1, keep_sign',
    'output n[3]: tanh\nn -> n: edges("e.csv", weight=weight, delay=lag, tie_by=type), bounds=[-4, 4]',
    'output n[_]: derivative=net\nn <-> n: edges("e.csv", weight=weight, where=type != "chemical"), diffusive',
    'output n[_]: tanh, names="e.csv"\nn -> n: edges("e.csv"), delay=1, init=spectral(1)',
]
ROWS = "0 0.5 1 0\n1 -1 0 1\n0.25 0 1 0\n"
SNNS_PATTERNS = (
    "SNNS pattern definition file V4.2\nNo. of patterns : 3\nNo. of input units : 2\nNo. of output units : 2\n"
)
PROBEN1 = "bool_in=1\nreal_in=1\nbool_out=2\nreal_out=0\ntraining_examples=1\nvalidation_examples=1\ntest_examples=1\n"


def spec_seeds():
    manual = "".join(page.read_text("utf-8") for page in sorted(ROOT.glob("docs/*.md")))
    specs = [path.read_text("utf-8") for path in sorted(ROOT.glob("specs/*.net"))]
    return [re.sub(r"(?m)^#.*\n", "", text) for text in specs + re.findall(r"(?s)```net\n(.*?)```", manual)]


def model_seeds():
    """Only the header of each file, since a change to the tensors' bytes would only change a weight."""
    import netdsl

    contents = [(ROOT / "tests/formats/version_1.safetensors").read_bytes()]
    with tempfile.TemporaryDirectory() as folder:
        for name in "xor", "penguins", "hopfield", "sunspots", "rbf":
            model = netdsl.load(ROOT / f"specs/{name}.net", engine="numpy")
            if name in ("xor", "penguins"):
                model.fit(method="rprop", epochs=2, restarts=1)
            model.save(Path(folder, "m"))
            contents.append(Path(folder, "m").read_bytes())
    return [content[8 : 8 + int.from_bytes(content[:8], "little")] for content in contents]


def snns_seeds():
    def section(title, *rows):
        return f"{title} section :\n\n---|---\n" + "\n".join(rows) + "\n---|---\n"

    def network(order, function, site=""):
        units = [
            ("i", "", ""),
            ("i", "", ""),
            ("h", function, "Out_Clip_01"),
            ("sh", "Act_Identity", ""),
            ("o", "", ""),
        ]
        return (
            "SNNS network definition file V1.4-3D\nnetwork name : n\nno. of units : 5\nno. of connections : 6\n"
            f"update function : {order}\n"
            + section("site definition", "s | Site_Pi", "t | Site_Max")
            + section("type definition", "kind | Act_TanH | Out_Identity |")
            + section("unit default", "0 | 0 | h | 0 | 1 | Act_Logistic | Out_Identity")
            + section(
                "unit definition",
                *(f"{n} | | | 0.5 | -1 | {st} | {n},1,0 | {f} | {out} |" for n, (st, f, out) in enumerate(units, 1)),
            )
            + section(
                "connection definition",
                f"3 | {site} | 1:0.5, 2:-1",
                "4 | | 5:1, 4:0.5" if order[:2] in ("JE", "BP") else "4 | | 1:1, 2:0.5",
                "5 | | 3:2,\n 4:-0.25",
            )
            + section("time delay", *(f"{n} | {n // 2} | 0 | 0 | 0 | {int(n == 3)}" for n in range(1, 6)))
        )

    return [
        network("Topological_Order", "Act_Product", "s"),
        network("Serial_Order", "Act_BSB", "t"),
        network("JE_Order", "Act_TanH"),
        network("BPTT_Order", "Act_Perceptron"),
        network("Kohonen_Order", "Act_RBF_Gaussian"),
        network("TimeDelay_Order", "Act_TD_Logistic"),
        SNNS_PATTERNS + ROWS,
        SNNS_PATTERNS + "No. of classes : 2\n" + ROWS.replace("\n", " name # note\n"),
    ]


def fann_seeds():
    body = (
        "num_layers=3\nnetwork_type=0\nlayer_sizes=3 2 2\n"
        "neurons (num_inputs, activation_function, activation_steepness)="
        "(0, 0, 0) (0, 0, 0) (0, 0, 0) (3, 5, 0.5) (0, 0, 0) (2, 0, 1) (0, 0, 0)\n"
        "connections (connected_to_neuron, weight)=(0, 1.5) (1, -2) (2, 0.25) (3, 4) (4, -1)\n"
    )
    scaling = "".join(
        f"scale_{part}_in=1 2\nscale_{part}_out=0.5\n" for part in ("mean", "deviation", "new_min", "factor")
    )
    return [
        "FANN_FLO_2.1\nscale_included=0\n" + body,
        "FANN_FLO_2.1\nscale_included=1\n" + scaling + body,
        "FANN_FLO_2.0\n" + body.replace("type=0", "type=1"),
        "FANN_FIX_2.0\ndecimal_point=4\n" + body,
        "3 2 2\n" + ROWS,
    ]


def proben1_seeds():
    return [PROBEN1 + ROWS, PROBEN1.replace("test_examples=1", "test_examples=4") + ROWS + ROWS.replace("1", "17000")]


def edge_list_seeds():
    return [
        "source,target,weight,type,lag\nAVAL,AVAR,2,chemical,1\nPLML,AVAL,-3.5,chemical,0\nAVAR,PLML,1,gap,2\n",
        'pre;post;weight;type;lag\r\n"a b";29;0,5;chemical;3\r\n29;007;1;gap;1\r\n007;29;1;gap;1\r\n',
        "0 1 2.0\n1 2 1.0\n2 0 4.0\n720575940621039145 0 1\n",
        "Ends,,\nsource,target,weight\n,,mV\na,b,1\na,c,2\na total,,3\nb,c,4\nc,a,1\nTotal,,8\n",
        # Past the lines that decide the layout, the cells are read in bulk.
        "source,target,weight\n" + "".join(f"{n % 3},u{n % 4},{n % 7}.5\n" for n in range(108)),
    ]


def date_seeds():
    """Short series, with a spelling of their dates each."""
    spellings = "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y %H:%M", "%d-%b-%y", '"%B %d, %Y"', "%Y%m%d", "%b %Y"
    spellings += "%Y-%m", "%I:%M:%S %p", "%Y-%m-%dT%H:%M:%S.5+01:00"
    times = [datetime(2023, 1, 13) + step * timedelta(days=31, minutes=50) for step in range(14)]
    columns = [[time.strftime(spelling) for time in times] for spelling in spellings]
    columns.append([f"{2020 + step // 4}Q{step % 4 + 1}" for step in range(14)])
    return ["when,y\n" + "".join(f"{cell},{row % 5}.5\n" for row, cell in enumerate(cells)) for cells in columns]


def onnx_seeds():
    """Graphs as text, whose words can be changed, and real files, whose bytes can."""
    from onnx import load, printer

    paths = sorted(ROOT.glob("tests/formats/onnx_models/*.onnx"))
    texts = [onnx_graphs.text_of(*graph) for graph in onnx_graphs.GRAPHS.values()]
    texts += [
        re.sub(r"\[[^]]*/[^]]*\] ", "", printer.to_text(load(path))) for path in paths if "dynamo" not in path.name
    ]
    return [seed for seed in texts + [path.read_bytes() for path in paths[::4]] if len(seed) <= LONGEST]


def real_files(*patterns):
    folder = os.environ.get("NETDSL_TEST_DATA")
    paths = sorted(path for pattern in patterns for path in Path(folder).rglob(pattern)) if folder else []
    return [path.read_bytes() for path in paths if path.stat().st_size <= LONGEST]


# ---- What is done with an input


def use_network(content, path):
    """Gives the model, if the network is small enough to run."""
    import netdsl
    from netdsl import formats

    path.write_bytes(content)
    stored = formats.read(path)
    stored.network.check()
    stored.network.to_spec()
    if stored.network.unsized:
        return None
    wiring = stored.network.wire()
    sizes = [layer.size for layer in wiring.layers.values()] + [math.prod(each.shape) for each in wiring.tensors]
    sweeps = sum(group.steps for group in wiring.settles)
    if max(sum(sizes), sweeps) > 2000 or wiring.memory > 100 or len(wiring.layers) > 50:
        return None
    from netdsl.model import saving

    model = netdsl.Model.of(saving.restore(stored, engine="numpy"))
    model.predict(np.full((1, sum(layer.size for layer in wiring.inputs)), 0.5))
    return model


def use_patterns(content, path):
    import netdsl
    from netdsl import data

    path.write_bytes(content)
    prepared = data.prepare(netdsl.parse("network n = _-_"), source=path)
    netdsl.Model(prepared.network, engine="numpy").predict(path)


def use_spec(content, path):
    model = use_network(content, path)
    if model and any(getattr(step, "rows", None) for step in model.state.structure.steps):
        model.state.prepared()


def use_formula(content, path):
    import netdsl

    refusals = []
    for setting in SETTINGS:
        try:
            model = use_network(setting.encode().replace(b"FORMULA", content), path)
            if model and "rows=" in setting:
                model.state.prepared()
            elif model and ("loss=" in setting or "hidden=" in setting):
                model.gradient([[0.5, 0.5]], [[1]])
        except netdsl.Error as refusal:
            refusals.append(refusal)
    if len(refusals) == len(SETTINGS):
        raise refusals[0]


def use_edge_list(content, path):
    import netdsl

    path.with_name("e.csv").write_bytes(content)
    refusals = []
    for setting in EDGE_LIST_SETTINGS:
        try:
            if model := use_network(f"input u\n{setting}\nu -> n".encode(), path):
                model.weights("n", "n", sparse=True)
                model.save(path.with_name("saved"))
                assert netdsl.load(path.with_name("saved"), engine="numpy").network == model.network
        except netdsl.Error as refusal:
            refusals.append(refusal)
    if len(refusals) == len(EDGE_LIST_SETTINGS):
        raise refusals[0]


def use_dates(content, path):
    """As a series and as a table, where the dates are only an input."""
    import netdsl

    (table := path.with_suffix(".csv")).write_bytes(content)
    for options in {"ahead": 1}, {}:
        model = netdsl.load("_-_", engine="numpy")
        model.fit(table, target="y", method="sgd", epochs=1, rate=0.001, **options)
        model.save(path)
        netdsl.load(path, engine="numpy").predict(table)
        if options:
            model.forecast(table, 2)


def use_metadata(header, path):
    """Seal the header with a right checksum, since a wrong one is refused before anything else is read."""
    ends = [int(end) for end in re.findall(rb'"data_offsets":\[\d+,(\d{1,5})\]', header)]
    header = re.sub(rb'"checksum":"\w*"', b'"checksum":"' + b"0" * 64 + b'"', header, count=1)
    content = len(header).to_bytes(8, "little") + header + bytes(max(ends, default=0))
    digest = hashlib.sha256(content).hexdigest().encode()
    if model := use_network(content.replace(b"0" * 64, digest, 1), path):
        model.save(path)
        model.predict({coding.name: [1, None, 0] for coding in model.state.encoding.inputs})


def use_onnx(content, path):
    with suppress(Exception):  # then it is taken as a file's own bytes
        content = onnx_graphs.parsed(content.decode()).SerializeToString()
    use_network(content, path.with_suffix(".onnx"))


def use_either(signature):
    return lambda content, path: (use_network if content.startswith(signature) else use_patterns)(content, path)


TARGETS = {
    "spec": (use_spec, spec_seeds),
    "formula": (use_formula, lambda: FORMULAS),
    "model": (use_metadata, model_seeds),
    "snns": (use_either(b"SNNS net"), lambda: snns_seeds() + real_files("snns/*.net", "snns/*.pat")),
    "fann": (use_either(b"FANN"), lambda: fann_seeds() + real_files("fann-nets/*.net", "fann/*.data", "fann/*.train")),
    "edges": (use_edge_list, edge_list_seeds),
    "dates": (use_dates, date_seeds),
    "onnx": (use_onnx, onnx_seeds),
    "proben1": (use_patterns, lambda: proben1_seeds() + real_files("*.dt")),
}


@cache
def seeds(target):
    return [seed.encode() if isinstance(seed, str) else seed for seed in TARGETS[target][1]()]


def attempt(target, content, folder):
    """Whether the input was accepted. A warning that is not netdsl's own is raised, as a fault."""
    import netdsl

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", netdsl.Warning)
        try:
            TARGETS[target][0](content, folder / "input")
        except netdsl.Error as refusal:
            str(refusal)
            return False
    return True


def mutated(target, content, rng):
    """Changes to whole words and lines get much further into a parser than changes to bytes."""
    donor = rng.choice(seeds(target))
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        kind, chance = rng.choice([NUMBER, NUMBER, WORD, WORD, MARK, ITEM, LINE]), rng.random()
        start, end = rng.choice([found.span() for found in kind.finditer(content)] or [(0, 0)])
        if chance < 0.1:
            new = rng.choice(ODDITIES)
        elif kind is NUMBER and chance < 0.8:
            new = rng.choice(NUMBERS)
        else:
            new = rng.choice(kind.findall(rng.choice([donor, content])) or [b""])
        if kind in (ITEM, LINE):  # added, put in its place, or dropped
            new = rng.choice([content[start:end] + new, new, b""])
        content = content[:start] + new + content[end:]
    return content


# ---- A long run, guided by coverage


class TooSlow(BaseException):
    pass


def main(target, seconds):
    import resource

    import atheris

    with atheris.instrument_imports(include=["netdsl"]):
        for part in "syntax", "formula", "graph", "formats", "reading", "data", "model":
            for module in pkgutil.iter_modules(import_module(f"netdsl.{part}").__path__, f"netdsl.{part}."):
                if not module.ispkg:
                    import_module(module.name)
        for module in ("tracing", "writing") * (target == "onnx"):
            import_module(f"netdsl.formats.onnx_import.{module}")
    if target == "onnx":  # under instrumentation, the memory of large tensors is never given back
        import_module("netdsl.formats.onnx_import.tensors").MOST_CELLS = 2**18
    folder = Path(tempfile.mkdtemp(prefix=f"fuzz-{target}-"))
    (folder / "corpus").mkdir()
    for number, seed in enumerate(seeds(target)):
        (folder / "corpus" / str(number)).write_bytes(seed)
    resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30))
    start, outcomes, findings = time.process_time(), [], set()

    def too_slow(*_):
        raise TooSlow

    def run(content):
        signal.setitimer(signal.ITIMER_PROF, PATIENCE)
        try:
            outcomes.append(attempt(target, content, folder))
        except (Exception, TooSlow) as fault:
            outcomes.append(False)
            frames = traceback.extract_tb(fault.__traceback__)
            frame = next((it for it in reversed(frames) if str(ROOT / "netdsl") in it.filename), frames[-1])
            if (kind := f"{type(fault).__name__}-{Path(frame.filename).stem}-{frame.lineno}") not in findings:
                findings.add(kind)
                (folder / kind).write_bytes(content)
                print(folder / kind, repr(fault)[:200], flush=True)
        signal.setitimer(signal.ITIMER_PROF, 0)
        if (spent := time.process_time() - start) > seconds:
            counts = f"{len(outcomes)} inputs, {sum(outcomes)} accepted, {len(findings)} findings"
            print(f"{target}: {spent:.0f} s of CPU, {counts}")
            sys.stdout.flush()
            os._exit(bool(findings))  # libFuzzer never returns

    def mutate(content, longest, seed):
        rng = random.Random(seed)
        if rng.random() < 0.5:  # the corpus fills with files that are refused early
            content = rng.choice(seeds(target))
        return (mutated(target, content, rng) if rng.random() < 0.85 else atheris.Mutate(content, longest))[:longest]

    signal.signal(signal.SIGPROF, too_slow)
    flags = [f"-max_len={LONGEST}", "-mutate_depth=2", "-verbosity=0", f"-artifact_prefix={folder}/"]
    atheris.Setup([sys.argv[0], str(folder / "corpus"), *flags], run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in TARGETS:
        sys.exit(f"usage: python tests/fuzz.py {{{','.join(TARGETS)}}} SECONDS")
    main(sys.argv[1], float(sys.argv[2]))
