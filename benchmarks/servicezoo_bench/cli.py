"""The `servicezoo` command."""

import sys
import warnings

import typer

from servicezoo_bench.commands.bench import bench
from servicezoo_bench.commands.catalog import catalog
from servicezoo_bench.commands.compose import compose
from servicezoo_bench.commands.listing import listing
from servicezoo_bench.commands.market import market
from servicezoo_bench.commands.reproduce import reproduce
from servicezoo_bench.commands.suite import suite, suite_reference

app = typer.Typer(
    help="Service composition and the IPA market, for reinforcement learning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(suite)
app.command()(compose)
app.command()(market)
app.command()(catalog)
app.command()(bench)
app.command()(reproduce)
app.command("list")(listing)
app.command("suite-reference")(suite_reference)


@app.callback()
def _group() -> None:
    pass


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    # joblib renews a worker whose memory has grown, as on importing torch, and no run is lost by it.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    try:
        app()
    except MemoryError:
        print("error: out of memory. Use a smaller problem or fewer agents.", file=sys.stderr)
        sys.exit(2)
    except (ValueError, OSError) as error:
        filename = getattr(error, "filename", None)
        message = f"{filename}: {error.strerror}" if isinstance(error, OSError) and filename else str(error)
        print(f"error: {message}", file=sys.stderr)
        sys.exit(2)
