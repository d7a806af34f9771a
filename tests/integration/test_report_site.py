import json
import shutil
from pathlib import Path

import pytest
from evidence import emulated, hunted, save
from playwright.sync_api import sync_playwright
from support import ROOT, copy_shipped_matrix, need, result_for

from harness.compat.gpus import identify, known_cards
from harness.matrix.expand import load_matrix
from harness.results.inspection import Inspection, StoredHipLibrary
from harness.results.store import Store

MARKUP = "</pre></script><img src=x onerror=\"document.title='owned'\">"


CUDA_13 = "llama.cpp-0.3.36-cu13.0-sm90"

SMI = """\
| NVIDIA-SMI 580.95.05              Driver Version: 580.95.05      CUDA Version: 13.0     |
| GPU  Name                 Persistence-M | Bus-Id          Disp.A | Volatile Uncorr. ECC |
|   0  NVIDIA H200                    On  |   00000000:01:00.0 Off |                    0 |
| N/A   34C    P0             90W /  700W |    3090MiB / 143771MiB |      0%      Default |
|    0   N/A  N/A      4090      C   /home/alice/secret-project                   3080MiB |
"""


@pytest.fixture(scope="module")
def browser():
    program = need(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def site(cli, project):
    matrix = {
        "gpus": [{"name": "T4", "driver": "550"}, {"name": "H200", "driver": "580"}],
        "models": {MARKUP: {"canary": "llama"}},
        "matrix": [
            {"engine": "llama.cpp", "cuda": ["12.4", "13.0"], "arch_list": "9.0"},
            {"engine": "cuda-smoke", "cuda": "12.8", "arch_list": "7.5+PTX", "experiment": True},
        ],
    }
    passing, failing, _ = load_matrix(project(json.dumps(matrix))).cells
    said = {
        "evidence": MARKUP,
        "summary": "it broke",
        "log_excerpt": MARKUP,
        "remedy": "Free the GPU.",
        "rerun": "gguf-matrix run it",
    }
    for result in (
        result_for(passing),
        result_for(failing, "fail", failure_class="gpu-oom", **said),
    ):
        Store(Path("reports")).save(result)
    assert cli("report", "--html", "site").code == 0
    return (project.folder / "site/index.html").as_uri()


@pytest.fixture
def page(browser):
    page, trouble = browser.new_page(), []
    page.on(
        "request",
        lambda request: request.url.startswith(("file:", "data:")) or trouble.append(request.url),
    )
    page.on("pageerror", lambda error: trouble.append(error))
    yield page
    page.close()
    assert trouble == []


@pytest.fixture
def shipped_site(cli, project):
    copy_shipped_matrix(project.folder)
    shutil.copytree(ROOT / "reports", project.folder / "reports")
    assert cli("report", "--html", "site").code == 0
    return (project.folder / "site/index.html").as_uri()


def test_a_visitor_pastes_nvidia_smi_gets_one_command_and_shares_the_view(site, page):
    page.goto(site)
    page.fill("[name=gpu]", SMI)
    shared = page.url
    assert shared.endswith("#gpu=H200&driver=580")
    page.goto("about:blank")
    page.goto(shared)
    assert page.locator("#answer li h3").all_inner_texts() == ["llama.cpp"]
    best = page.inner_text("#answer .best")
    assert "12.4" in best and "measured with driver 580" in best
    assert "-DCMAKE_CUDA_ARCHITECTURES=90-real" in page.inner_text("#answer .command pre")
    page.fill("[name=gpu]", "RTX 4090")
    assert page.locator("#answer .best").count() == 0
    assert page.inner_text("#answer").count("Add 8.9 to the arch list") == 1


def test_every_way_to_list_gpus_is_read(site, page):
    page.goto(site)
    listings = [
        SMI,
        "GPU 0: NVIDIA H200 (UUID: GPU-1234)\nDriver Version: 580.95.05",
        "Driver Version    : 580.95.05\n    Product Name      : NVIDIA H200\n",
        "name, driver_version, memory.total [MiB]\nNVIDIA H200, 580.95.05, 143771 MiB",
        "8x h200, driver 580",
    ]
    read = page.evaluate("texts => texts.map(readHardware)", listings)
    assert [(r["gpus"], r["driver"], r.get("doubt")) for r in read] == [(["H200"], "580", None)] * 5


def test_the_page_knows_a_card_by_the_names_that_predict_takes(site, page):
    page.goto(site)
    names = [f"NVIDIA {card.name}" for card in known_cards() if not card.name.startswith("sm_")]
    names += ["4090", "rtx3080ti", "Tesla V100-SXM2-16GB", "A100 80GB PCIe", "GeForce GTX 1080 Ti"]
    matched = page.evaluate("names => names.map(matchCards)", names)
    wrong = {
        name: match
        for name, match in zip(names, matched, strict=True)
        if not match["sure"] or identify(match["names"][0]).capability != identify(name).capability
    }
    assert wrong == {}
    page.fill("[name=gpu]", "RTX 6000")
    assert "Which one?" in page.inner_text("#answer")


def test_a_cell_opens_its_evidence_and_markup_stays_text(site, page):
    page.goto(f"{site}#gpu=H200&driver=580")
    assert page.locator("img").count() == 0
    page.click(f"[id='{CUDA_13}'] td:last-child a")
    card = page.inner_text(":target")
    assert (MARKUP in card, "gguf-matrix run it" in card) == (True, True)
    assert "CMAKE_ARCH_LIST" in page.text_content("#dockerfile")
    assert page.locator("img").count() == 0
    for markdown in Path("reports").glob("*.md"):
        assert "<img" not in markdown.read_text().replace(f"```text\n{MARKUP}\n```", "")


def test_it_reads_without_javascript_or_colour_and_fits_a_phone(site, browser):
    page = browser.new_page(
        java_script_enabled=False, viewport={"width": 360, "height": 740}, color_scheme="dark"
    )
    page.goto(site)
    marks = [text[0] for text in page.locator("td .verdict").all_text_contents()]
    assert {"✅", "❌", "✓", "✗"} <= set(marks)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 23, 26)"
    page.close()


def test_the_shipped_matrix_fits_1400_pixels_and_serves_pascal_to_blackwell(shipped_site, page):
    page.set_viewport_size({"width": 1400, "height": 900})
    page.goto(shipped_site)
    tables = page.locator(".engine .scroll:not(.cpu):visible")
    sizes = "all => all.map(t => [t.querySelectorAll('thead th').length, t.scrollWidth - t.clientWidth])"
    assert {tuple(size) for size in tables.evaluate_all(sizes)} == {(10, 0), (2, 0)}  # CUDA, Vulkan
    for gpu in ("GTX 1080", "V100", "T4", "A100", "RTX 4090", "H200", "B200", "RTX 5090"):
        page.fill("[name=gpu]", f"{gpu}, driver 580")
        card = page.locator("#answer li[data-engine='llama.cpp']")
        [offer] = card.locator(":is(.best, .last-resort):has(.command)").all_inner_texts()
        assert "CUDA" in offer, gpu
        assert page.locator("#answer li").first.locator(".best").count() == 1, gpu
        assert "cuda-smoke" not in page.inner_text("#answer")


def test_matrix_json_and_badges_count_only_measurements(site):
    cells = json.loads(Path("site/matrix.json").read_text())["cells"]
    assert [(c["status"], c["basis"]) for c in cells if c["column"] == "h200-r580"] == [
        ("pass", "measured"),
        ("fail", "measured"),
        ("not-run", "predicted"),
    ]
    messages = {
        file.stem: json.loads(file.read_text())["message"]
        for file in Path("site/badges").glob("*.json")
    }
    assert messages["engine-llama.cpp"] == "1 of 2 measured pass"
    assert "engine-cuda-smoke" not in messages


@pytest.fixture
def recommended(cli, project, page):
    """Three builds that the rules allow on a T4, and a way to ask the site which it leads with."""
    matrix = """
        models: {a: {canary: llama}}
        matrix:
          {engine: llama.cpp, version: [0.3.36, 0.3.16, 0.3.9], cuda: 12.8, arch_list: 7.5-virtual, hunt: 5}
    """
    cells = load_matrix(project(matrix)).cells

    def ask(gpu):
        assert cli("report", "--html", "site").code == 0
        page.goto("about:blank")
        page.goto((project.folder / "site/index.html").as_uri())
        page.fill("[name=gpu]", gpu)
        return " ".join(page.locator("#answer .best p").all_inner_texts())

    return cells[::2], cells[1::2], ask


def test_it_leads_with_the_best_evidence_and_never_with_wrong_output(recommended, page):
    (newest, middle, oldest), hunts, ask = recommended
    save(emulated(middle))
    assert ask("T4, driver 580").startswith("0.3.16")
    assert page.inner_text("#answer .best .verdict.emulated") == "🔷 pass"
    assert ask("T4, driver 550") == ""  # which cannot read that PTX, whatever the emulation saw

    t4 = {"gpu": "Tesla T4", "compute_capability": "7.5"}
    save(result_for(oldest, **t4), hunted(hunts[2], "native-crash"))
    assert ask("T4, driver 580").startswith("0.3.9")
    assert "A hunt found native-crash" in page.inner_text("#answer li > .caveat")

    save(hunted(hunts[2], "wrong-output"))
    save(*(result_for(cell, "fail", failure_class="wrong-output") for cell in (newest, middle)))
    assert ask("T4, driver 580").startswith("0.3.16")  # it passed as this card
    assert ask("RTX 3060") == ""
    assert "known to give wrong output" in page.inner_text("#answer .none")
    offered = page.inner_text("#answer .last-resort")
    assert 0 < offered.index("wrong-output") < offered.index("Copy")
    assert ask("T4, driver 580") and page.locator("#answer .last-resort").count() == 0


def test_the_shipped_site_does_not_lead_with_ktransformers(shipped_site, page):
    page.goto(f"{shipped_site}#gpu=RTX+3060")
    assert page.locator("#answer li").first.locator(".best").count() == 1
    card = page.locator("#answer li[data-engine='ktransformers']")
    assert card.locator(".best").count() == 0
    assert "does not attend to itself" in card.inner_text()


@pytest.mark.parametrize(
    ("typed", "named", "build"),
    [
        ("AMD Radeon RX 7900 XTX", "For RX 7900 XTX", "Vulkan"),
        ("rx7900xt", "For RX 7900 XT", "Vulkan"),
        ("gfx1100", "For gfx1100", "Vulkan"),
        ("Intel Arc A770", "not in our tables", "Vulkan"),
        ("M3 Max", "Apple's GPUs", "CPU"),
    ],
)
def test_the_shipped_site_tells_other_makers_owners_what_to_install(
    shipped_site, page, typed, named, build
):
    page.goto(shipped_site)
    page.fill("[name=gpu]", typed)
    answer = page.inner_text("#answer")
    assert named in answer and "nvidia-smi" not in answer and "CUDA" not in answer
    # Whether it is recommended, or offered with a warning, depends on the bugs found so far.
    offers = page.locator("#answer :is(.best, .last-resort)").all_inner_texts()
    assert any(build in offer and "conda create" in offer for offer in offers)


def test_a_rocm_image_is_offered_only_for_the_cards_in_it(cli, project, page):
    matrix = project("""
        matrix:
          - {engine: llama.cpp, image: "example.org/server:rocm", backend: rocm}
          - {engine: llama.cpp, backend: vulkan}
    """)
    code = StoredHipLibrary(name="libggml-hip.so", groups=[{"bundles": 1, "targets": ["gfx1100"]}])
    image = load_matrix(matrix).cells[0].image.name
    save(Inspection(image=image, digest="sha256:1", hip_libraries=[code]))
    assert cli("report", "--html", "site").code == 0
    page.goto((project.folder / "site/index.html").as_uri())
    for card, command in (("RX 7900 XTX", "docker pull"), ("RX 6700 XT", "conda"), ("T4", "conda")):
        page.fill("[name=gpu]", card)
        assert command in page.inner_text("#answer .best")
