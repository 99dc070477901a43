"""BPMN documents from a few words, and blocks as text."""

import itertools

from wsc_envs.workflows import Choice, Dag, Loop, Parallel, Task, load_workflow

NAMESPACE = "http://www.omg.org/spec/BPMN/20100524/MODEL"
# A node's first letter gives its kind, and any other letter a task.
KINDS = {
    "S": ("startEvent", ""),
    "E": ("endEvent", ""),
    "X": ("exclusiveGateway", ""),
    "P": ("parallelGateway", ""),
    "O": ("inclusiveGateway", ""),
    "R": ("eventBasedGateway", ""),
    "W": ("intermediateCatchEvent", "<timerEventDefinition/>"),
    "M": ("intermediateThrowEvent", "<messageEventDefinition/>"),
    "J": ("intermediateThrowEvent", '<linkEventDefinition name="on"/>'),
    "L": ("intermediateCatchEvent", '<linkEventDefinition name="on"/>'),
    "T": ("endEvent", "<terminateEventDefinition/>"),
    "F": ("endEvent", "<errorEventDefinition/>"),
    "U": ("intermediateThrowEvent", "<escalationEventDefinition/>"),
    "B": ("boundaryEvent", "<errorEventDefinition/>"),
    "C": ("boundaryEvent", "<escalationEventDefinition/>"),
    "D": ("boundaryEvent", "<escalationEventDefinition/>"),  # it does not interrupt
    "I": ("boundaryEvent", "<timerEventDefinition/>"),
    "N": ("boundaryEvent", "<timerEventDefinition/>"),  # it does not interrupt
}


def process(chains, extra=""):
    """A process's content from chains such as "S a X1 E, X1 b:0.3 E, B@a c E".

    After a colon comes the probability of the flow into that node, or "else" for a default flow. "B@a"
    is on the boundary of a. Flows are named after their ends, and `extra` may define any node.
    """
    chains, flows, defaults = [chain.split() for chain in chains.split(",")], {}, {}
    for before, after in (pair for chain in chains for pair in itertools.pairwise(chain)):
        source, (target, _, mark) = before.partition(":")[0], after.partition(":")
        key = f"{source}-{target}" + "'" * (f"{source}-{target}" in flows)
        chance = f' probability="{mark}"' if mark not in ("", "else") else ""
        flows[key] = f'<sequenceFlow id="{key}" sourceRef="{source}" targetRef="{target}"{chance}/>'
        defaults |= {source: f' default="{key}"'} if mark == "else" else {}
    nodes = []
    for node in dict.fromkeys(word.partition(":")[0] for word in itertools.chain(*chains)):
        tag, content = KINDS.get(node[0], ("task", ""))
        attached = f' attachedToRef="{node.partition("@")[2]}"' if "@" in node else ""
        attached += ' cancelActivity="false"' * (node[0] in "DN")
        if f' id="{node}"' not in extra:
            nodes.append(f'<{tag} id="{node}"{attached}{defaults.get(node, "")}>{content}</{tag}>')
    return "".join([*nodes, *flows.values(), extra])


def sub(name, chains, extra=""):
    return f'<subProcess id="{name}">{process(chains, extra)}</subProcess>'


def document(content, after=""):
    return f'<definitions xmlns="{NAMESPACE}"><process id="main">{content}</process>{after}</definitions>'


def shape(block):
    """A block as text, with the order of branches and the grouping of sequences left out."""
    if isinstance(block, Task):
        return block.name
    parts = [shape(part) for part in block.parts]
    if isinstance(block, Parallel | Choice):
        return f"({(' + ' if isinstance(block, Parallel) else ' | ').join(sorted(parts))})"
    if isinstance(block, Dag):
        edges = [f"{parts[a]}>{parts[b]}" for b, parents in enumerate(block.parents) for a in parents]
        return f"dag({', '.join(sorted(edges))})"
    return f"[{' / '.join(parts)}]x{block.count}" if isinstance(block, Loop) else " ".join(parts)


def read_as(folder, content, suffix=".bpmn", **options):
    path = folder / f"flow{suffix}"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_workflow(path, **options)
