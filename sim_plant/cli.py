"""The `upright-plant` command."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from typing import Annotated, NoReturn, Protocol

import typer
import zmq

from controller.rig import RigError, RigFile, Start, load_rig
from firmware.build import ToolError
from sim_plant.pacing import ask_for_priority
from sim_plant.plant import SoftwarePlant
from sim_plant.server import Server

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


class StartChoice(StrEnum):
    HANGING = "hanging"
    UPRIGHT = "upright"


class Served(Protocol):
    endpoint: str

    def serve(self, running: Callable[[], bool]) -> None: ...

    def close(self) -> None: ...


@app.command()
def serve(
    rig: Annotated[str, typer.Option(help="A built-in rig's name, or a rig file.")] = "belt",
    bind: Annotated[str, typer.Option(help="The ZeroMQ endpoint; a port of * picks a free one.")] = (
        "tcp://127.0.0.1:5555"
    ),
    lockstep: Annotated[bool, typer.Option("--lockstep", help="Wait for each command.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the starting angles.")] = 0,
    start: Annotated[
        StartChoice | None, typer.Option(case_sensitive=False, help="The default is the rig file's.")
    ] = None,
    board: Annotated[
        bool, typer.Option("--board", help="Run the real firmware on an emulated chip, at a serial port.")
    ] = False,
    blank: Annotated[
        bool, typer.Option("--blank", help="With --board: only a bootloader, for `upright flash` to talk to.")
    ] = False,
    child: Annotated[bool, typer.Option("--child", hidden=True)] = False,
) -> None:
    """Serve a simulated cart-pole. The first line of output is its address."""
    try:
        rig_file = load_rig(rig, need_physics=True)
    except RigError as error:
        _refuse(str(error))
    if blank and not board:
        _refuse("--blank needs --board")
    if board:
        server = _emulated_board(rig_file, seed, lockstep=lockstep, blank=blank, quick=child)
    else:
        server = _software_plant(
            rig_file, seed, rig_file.start if start is None else start.value, bind, lockstep
        )
    with contextlib.closing(server):
        stopping = _stop_event(child)
        print(server.endpoint, flush=True)
        server.serve(lambda: not stopping.is_set())


def _software_plant(rig: RigFile, seed: int, start: Start, bind: str, lockstep: bool) -> Served:
    if not lockstep:
        ask_for_priority()  # before ZeroMQ starts its threads
    try:
        return Server(SoftwarePlant(rig, seed, start), bind, lockstep=lockstep)
    except zmq.ZMQError as error:
        _refuse(
            f"cannot serve at {bind}: {zmq.strerror(error.errno or 0)}. Give a free tcp://HOST:PORT to --bind"
        )


def _emulated_board(rig: RigFile, seed: int, *, lockstep: bool, blank: bool, quick: bool) -> Served:
    """`quick` leaves out the bootloader, and with it a second's wait whenever the port is opened."""
    if sys.platform != "linux":
        _refuse("the emulated board needs Linux")
    from sim_plant.emulator.board import EmulatedBoard, emulated_wiring
    from sim_plant.emulator.terminal import Terminal
    from sim_plant.emulator.toolchain import OPTIBOOT, bootloader_image, simavr_library, sketch_image

    try:
        wiring = emulated_wiring(rig)
        with ThreadPoolExecutor() as pool:
            pool.submit(simavr_library)  # compiled meanwhile, and kept for the board
            images = [] if blank else [sketch_image(wiring, rig.board.baud)]
        if blank or (OPTIBOOT.exists() and not quick):
            images.append(bootloader_image(wiring.pinout.mcu))
        board = EmulatedBoard(rig, seed, images=images)
    except (ToolError, RigError) as error:
        _refuse(str(error))
    if not lockstep and not blank:  # a chip with no sketch never sleeps
        ask_for_priority()
    return Terminal(board, lockstep=lockstep)


def _stop_event(child: bool) -> threading.Event:
    """Set on a signal or, for a controller's child, when the controller has gone and its pipe with it."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())

    def watch_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        stopping.set()

    if child:
        threading.Thread(target=watch_parent, daemon=True).start()
    return stopping


def _refuse(message: str) -> NoReturn:
    typer.echo(f"error: {message}", err=True)
    raise typer.Exit(2)


def main() -> None:
    app(prog_name="upright-plant")
