"""Builds the site from pages that also read well in the repository. MkDocs calls these functions."""

import importlib
import inspect
import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
PAGES = {"README.md": "index.md", "CHANGELOG.md": "CHANGELOG.md"}
LINKED = (
    "examples/**/*.*",
    "benchmarks/servicezoo_bench/specs/*.toml",
    "benchmarks/speed/*.py",
    "LICENSE",
    "CITATION.cff",
)
API = {
    "wsc_envs": ["wsc_envs", "wsc_envs.workflows", "wsc_envs.marketplace", "wsc_envs.network"],
    "ipa_envs": ["ipa_envs"],
    "agents": ["agents", "agents.deep", "agents.sb3"],
    "servicezoo_bench": ["servicezoo_bench"],
}
CORE = """scores.Score policies.Observed adapters.vector.TeamVectorEnv wrappers.NormalizeObservation
wrappers.NormalizeReward game.Game family.Family family.Baseline registry.register_team
registry.register_single jit.kernel jit.compiled jit.record"""
SETTINGS = """tabular.settings.TableSettings tabular.settings.TemporalDifference tabular.settings.OnPolicy
algorithms.multi_sarsa.settings.TeamSettings algorithms.prioritized_sweeping.learner.SweepingSettings"""


def _entry(path: str, heading: str) -> str:
    return f"::: {path}\n    options: {{heading_level: 3, heading: {heading}, toc_label: {heading}}}\n"


def _api_page(title: str, listed: set[str]) -> str:
    parts = [f"# {title}"]
    for name in API[title]:
        module = importlib.import_module(name)
        parts += [f"## {name}", inspect.getdoc(module)]
        for public in sorted(module.__all__, key=str.lower):
            value = getattr(module, public)
            if inspect.isclass(value) or inspect.isfunction(value):
                path = f"{value.__module__}.{value.__qualname__}"
                parts.append(f"`{public}`: see [above][{path}]." if path in listed else _entry(path, public))
                listed.add(path)
    return "\n\n".join(parts)


def on_files(files, config):
    listed = set()
    pages = {f"reference/{title}.md": _api_page(title, listed) for title in API}
    core = [_entry(f"servicezoo_core.{path}", path) for path in CORE.split()]
    settings = [_entry(f"agents.{path}", path.rpartition(".")[2]) for path in SETTINGS.split()]
    pages["reference/agents.md"] += "\n\n".join(["", "## Settings of the tabular learners", *settings])
    pages["reference/servicezoo_core.md"] = "\n\n".join(["# servicezoo_core", *core])
    pages |= {page: (ROOT / name).read_text("utf-8").replace("](docs/", "](") for name, page in PAGES.items()}
    for page, text in pages.items():
        files.append(File.generated(config, page, content=text))
    for path in (path for pattern in LINKED for path in ROOT.glob(pattern) if path.suffix != ".pyc"):
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, page, **_):
    """What lies beside docs/ in the repository lies inside the site."""
    outside = "../" * (posixpath.normpath(page.file.src_uri).count("/") + 1)
    markdown = markdown.replace(f"]({outside}README.md", f"]({outside}index.md")
    return re.sub(rf"\]\({re.escape(outside)}(?!\.)", f"]({outside[3:]}", markdown)
