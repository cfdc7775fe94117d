"""The arguments with which `retry` and `resolve` name a step."""

import re
from argparse import ArgumentParser, ArgumentTypeError

from ezflow.management import base
from workflows.engine import Index


def add_step_arguments(parser: ArgumentParser, node_help: str) -> None:
    parser.add_argument("job_id", metavar="ID", help="the Job")
    parser.add_argument("--node", metavar="NODE", help=node_help)
    parser.add_argument(
        "--index",
        type=_index,
        metavar="N",
        help="the loop item, from 0; in nested loops, write 3.0",
    )
    base.add_scope_options(parser)


def _index(text: str) -> Index:
    if not re.fullmatch(r"\d{1,5}([.,]\d{1,5}){0,40}", text, re.ASCII):
        raise ArgumentTypeError("give a number from 0 on or, for nested loops, such as 3.0")
    return tuple(map(int, re.split("[.,]", text)))
