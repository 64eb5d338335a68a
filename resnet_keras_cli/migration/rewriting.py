"""Applying the rules to one script. Its lines end in a plain newline here."""

import ast
import re
import warnings
from collections.abc import Iterator
from fnmatch import fnmatch

from resnet_keras_cli.migration.rules import LEFT_OVER, RULES, Rule

_MUST_NOT_FAIL_QUIETLY = ("load_weights", "save_weights")


def rewritten(name: str, text: str, checkout: str) -> str:
    """A script after all rules. `checkout` is the text of all scripts, as they were."""
    for rule in RULES:
        is_needed = re.search(rule.when, checkout, re.MULTILINE) and re.search(rule.needs, text, re.MULTILINE)
        is_excluded = rule.unless is not None and re.search(rule.unless, text, re.MULTILINE)
        if fnmatch(name, rule.files) and is_needed and not is_excluded:
            text = _apply(rule, text)
    return _with_errors_raised(text)


def _apply(rule: Rule, text: str) -> str:
    step = _step_of_indentation(text)

    def replace(match: re.Match[str]) -> str:
        line = _line_at(text, match.start())
        if _is_in_comment(match):
            return match[0]
        # Lines that are left empty get no indentation.
        template = re.sub(r"\\n(?!\\n|$)", lambda _: "\n" + _indentation(line), rule.replacement)
        return match.expand(template.replace(r"\t", step))

    return re.sub(rule.pattern, replace, text, flags=re.MULTILINE)


def _line_at(text: str, place: int) -> str:
    return text[text.rfind("\n", 0, place) + 1 :].partition("\n")[0]


def _is_in_comment(match: re.Match[str]) -> bool:
    before = match.string[match.string.rfind("\n", 0, match.start()) + 1 : match.start()]
    return "#" in re.sub(r"'[^']*'|\"[^\"]*\"", "", before)


def _indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _step_of_indentation(text: str) -> str:
    first_block = re.search(r"^\w.*:\n+([ \t]+)\S", text, re.MULTILINE)
    return first_block[1] if first_block else "    "


def _parsed(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Old scripts have escapes such as "\." in plain strings.
        return ast.parse(text.encode(errors="replace").decode().removeprefix("\ufeff"))


def _with_errors_raised(text: str) -> str:
    """Each `except` around a load or a save ends in `raise`. It still prints what it printed."""
    try:
        handlers = list(_swallowing_handlers(_parsed(text)))
    except SyntaxError:
        return text  # `left_over` reports this.
    lines = text.split("\n")
    for handler in sorted(handlers, key=lambda handler: -handler.lineno):
        last = handler.body[-1]
        if _has_lines_of_its_own(handler):
            end = last.end_lineno or last.lineno
            start = end - 1 if isinstance(last, ast.Continue | ast.Pass) else end
            lines[start:end] = [_indentation(lines[last.lineno - 1]) + "raise"]
    return "\n".join(lines)


def _has_lines_of_its_own(handler: ast.ExceptHandler) -> bool:
    """Whether the last statement can be replaced or followed, which it cannot in `except: pass`."""
    *earlier, last = [handler, *handler.body]
    return all(node.lineno < last.lineno for node in earlier) and not isinstance(last, ast.Return | ast.Break)


def _swallowing_handlers(tree: ast.Module) -> Iterator[ast.ExceptHandler]:
    """Those that catch any error of a load or a save, and then neither stop nor try another."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Try) and _calls(node.body, _MUST_NOT_FAIL_QUIETLY):
            for handler in node.handlers:
                caught = {
                    name.id for name in ast.walk(handler.type or ast.Name("Exception")) if isinstance(name, ast.Name)
                }
                stops = isinstance(handler.body[-1], ast.Raise) or _calls(handler.body[-1:], ("exit", "quit"))
                if caught - {"KeyboardInterrupt"} and not stops and not _calls(handler.body, _MUST_NOT_FAIL_QUIETLY):
                    yield handler


def _calls(statements: list[ast.stmt], names: tuple[str, ...]) -> bool:
    calls = (node for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Call))
    return any(ast.unparse(call.func).rpartition(".")[2] in names for call in calls)


def left_over(text: str) -> list[tuple[int, str]]:
    """The line and the reason of each thing in a rewritten script that a person has to look at."""
    found = [
        (text.count("\n", 0, match.start()) + 1, f"{match[0].strip()}: {reason}")
        for pattern, reason in LEFT_OVER.items()
        for match in re.finditer(pattern, text, re.MULTILINE)
        if not _is_in_comment(match)
    ]
    try:
        found += [
            (handler.lineno, "this hides a failed load or save") for handler in _swallowing_handlers(_parsed(text))
        ]
    except SyntaxError as error:
        found.append((error.lineno or 1, f"this is not Python 3 ({error.msg}): mend it, and migrate again"))
    return sorted(found)
