"""Put the interpreter's findings into words."""

from collections.abc import Callable

import numpy as np

from kerngen.backends.emulator.core import ALLOWANCES, LACKS, SINKS, Finding, Kind, Party
from kerngen.backends.emulator.image import ATOMIC, COMPLETION, PRODUCT_GROUP, WRITES
from kerngen.backends.emulator.scene import DYNAMIC, Scene, name_address, name_index, text_at
from kerngen.backends.protocol import KernelFault

_STUCK_ADVICE = "Look for a barrier or warp operation that only some reach."
_BETWEEN_BLOCKS = (
    "Make both atomic, or put them in separate kernels. Or let the first be followed by __threadfence() "
    "and an atomic flag, which the second waits for."
)
_OR_ATOMIC = " Put one there, or update it with an atomic such as atomicAdd."
_UNSET = Kind.UNSET_LOCAL, Kind.UNSET_MEMORY, Kind.ABSENT_LANE, Kind.UNWAITED_PRODUCT


class InterpreterFault(KernelFault):
    kind: Kind
    address: int
    steps = 0  # the instructions that ran before it

    # If the source may be innocent of it, this lets it pass from now on. It returns whether that is news.
    excuse: Callable[[], bool] | None = None


def kernel_fault(finding: Finding, scene: Scene) -> InterpreterFault:
    kind, parties = Kind(finding.kind), [party for party in finding.parties if party.thread >= 0]
    blocks = [name_index(party.block, scene.grid) for party in parties]
    threads = [
        f"thread {name_index(np.unravel_index(party.thread, scene.block, 'F'), scene.block)}"
        + (f" of block {block}" if block != blocks[0] else "")
        for party, block in zip(parties, blocks, strict=True)
    ]
    what = _describe(finding, scene, *[*threads, "the others"][:2])
    if kind in _UNSET or kind == Kind.UNWAITED:
        threads[1] = "its origin" if kind in _UNSET else f"the {_asynchronous(parties[1])}"
    sites = {
        thread: [line for at in party.chain[: party.depth] for line in scene.image.chains[at]]
        for thread, party in zip(threads, parties, strict=True)
    }
    fault = InterpreterFault(f"{what}\nThat is in block {blocks[0]} of {scene.symbol}.", sites)
    fault.kind, fault.address = kind, parties[0].address
    fault.allowance = next((name for name, kinds in ALLOWANCES.items() if kind in kinds), None)
    return fault


def _describe(finding: Finding, scene: Scene, first: str, second: str) -> str:
    own, other = finding.parties
    place = name_address(own.address, scene)
    action = f"{first} {'writes' if own.manner & WRITES else 'reads'} {place}"
    match Kind(finding.kind):
        case Kind.OUTSIDE:
            is_unsized = place.endswith(DYNAMIC) and not scene.shared
            advice = " An extern __shared__ array needs its bytes under the kernel's 'dynamic_shared'."
            return f"Out of bounds: {action} ({finding.size} bytes).{advice * is_unsized}"
        case Kind.READ_ONLY if scene.watched:
            return f"Write to an input: {action}."
        case Kind.READ_ONLY:
            return f"Out of bounds: {action} ({finding.size} bytes), which is in no writable array."
        case Kind.BAD_INDEX | Kind.BAD_SUBSCRIPT:
            array = "a local variable" if finding.kind == Kind.BAD_INDEX else "one row of an array"
            return (
                f"Out of bounds: {first} uses the index {finding.value}, outside its array's extent. "
                f"That is in {array}, in steps of {finding.size} bytes."
            )
        case Kind.MISALIGNED:
            return f"Misaligned access: {first} needs {finding.value}-byte alignment at {place}."
        case Kind.SHARED_RACE | Kind.GLOBAL_RACE:
            return _describe_race(finding, action, second)
        case Kind.UNWAITED:
            return (
                f"Missing wait: {action}, which the {_asynchronous(other)} of {second} "
                f"may still be {'writing' if other.manner & WRITES else 'reading'}."
            )
        case kind if kind in _UNSET:
            return _describe_unset(finding, scene, first, second)
        case Kind.BLOCK_ORDER:
            return (
                f"Block order: {first} polls {place}, and waits for a block that has not started. "
                "CUDA promises no order, and this grid can be too large to run at once. "
                "Let blocks take their numbers from an atomic counter."
            )
        case Kind.TWO_BARRIERS:
            return f"Partial barrier: {first} reaches one barrier while {second} waits at another."
        case Kind.SKIPPED_BARRIER:
            return f"Partial barrier: {first} waits at a barrier that {second} has gone round."
        case Kind.STUCK:
            return f"Partial barrier: {first} and {second} wait for each other for ever. {_STUCK_ADVICE}"
        case Kind.NOT_IN_MASK:
            return f"Wrong mask: {first} calls a warp operation whose mask leaves it out."
        case Kind.PARTIAL_WARP:
            return f"Partial warp: {first} calls a matrix operation without all 32 lanes of its warp."
        case Kind.ASSERTION:
            return f"Failed assertion: {first} finds that '{text_at(own.address, scene)}' is false."
        case Kind.BAD_TEXTURE:
            given = f"a {finding.size}-D texture" if finding.size else "something that is not a texture"
            fetch = "tex2D" if finding.value == 2 else "tex1D" if finding.size == 1 else "tex1Dfetch"
            return f"Wrong texture: {first} calls {fetch} on {given}. See the array's 'texture' in the YAML."
        case Kind.BAD_CALL:
            return f"Bad call: {first} calls the address {own.address:#x}, where there is no function."
        case Kind.STACK_OVERFLOW:
            return f"Stack overflow: the calls of {first} nest too deeply."
    needs_launch = scene.image.uses_grid_workspace and not scene.is_cooperative
    advice = " If it synchronises the grid, add 'cooperative: true' to the kernel in the YAML."
    return f"Trap: {first} ends the kernel.{advice * needs_launch}"


def _describe_race(finding: Finding, action: str, second: str) -> str:
    own, other = finding.parties
    memory = "Shared" if finding.kind == Kind.SHARED_RACE else "Global"
    verb = "updated atomically" if other.manner & ATOMIC else "wrote"
    race = f"{memory}-memory race: {action}, which {second} {verb if other.manner & WRITES else 'read'}"
    if LACKS[finding.value] == "scope":
        return f"{race}. An atomic of a block's scope is not atomic for other blocks, so use the device's."
    if LACKS[finding.value] == "fence":
        return f"{race}. The lock or relaxed atomic between them needs a __threadfence() after it is taken."
    if own.block[:] != other.block[:]:
        advice = _BETWEEN_BLOCKS if memory == "Global" else "Put a cluster's barrier between them."
        return f"{race}, and nothing orders the two. {advice}"
    barriers = "__syncthreads" + " or __syncwarp" * (own.thread // 32 == other.thread // 32)
    return f"{race}, with no {barriers} between them." + _OR_ATOMIC * (memory == "Global")


def _describe_unset(finding: Finding, scene: Scene, first: str, second: str) -> str:
    own, origin = finding.parties
    use = {
        "branch": "branches on",
        "address": "makes an address from",
        "output": f"sets {name_address(own.address, scene)} from",
    }[SINKS[finding.value]]
    match finding.kind:
        case Kind.UNWAITED_PRODUCT:
            return f"Missing wait: {first} {use} a sum of a wgmma that has not been waited for."
        case Kind.UNSET_LOCAL:
            cause = "It comes from a local variable that was never set."
        case Kind.ABSENT_LANE:
            cause = f"{second.capitalize()} shuffled it from lane {origin.address}, which took no part."
        case _:
            source = name_address(origin.address, scene)
            cause = f"{second.capitalize()} read it from {source}, which had no value."
    return f"Unset value: {first} {use} an unset value. {cause}"


def _asynchronous(party: Party) -> str:
    return "wgmma" if party.manner & COMPLETION == PRODUCT_GROUP else "asynchronous copy"
