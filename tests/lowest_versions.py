"""Print a constraint for each lower bound in pyproject.toml, for `make test-lowest`."""

import pathlib
import re
import tomllib

if __name__ == "__main__":
    project = tomllib.loads((pathlib.Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for_users = [one for extra in extras.keys() - {"test", "dev", "docs"} for one in extras[extra]]
    for requirement in (*project["dependencies"], *for_users):
        found = re.match(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", requirement)
        if found and found[1] != "torch":  # constraints.txt pins it
            print(f"{found[1]}=={found[2]}")
