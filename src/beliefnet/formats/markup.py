"""XML, read without expanding entities, and written with every text escaped."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, ParseError, TreeBuilder
from xml.parsers import expat

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from beliefnet.core.errors import FormatError

_LINE = "#line"  # no attribute of a file can have this name


def parse(content: str, *roots: str) -> Element:
    """The root element. Tags and attribute names are in lower case, without namespaces."""

    def element(tag: str, attributes: dict[str, str]) -> Element:
        lowered = {key.lower(): value for key, value in attributes.items()}
        lowered[_LINE] = str(reader.CurrentLineNumber)
        return Element(tag.rpartition("}")[2].lower(), lowered)

    parser = DefusedXMLParser(target=TreeBuilder(element))
    reader = parser.parser
    try:
        parser.feed(re.sub(r"\A\s*<\?XML[^>\n]*>", "", content))  # JavaBayes's, which is not legal
        root: Element = parser.close()
    except ParseError as error:
        reason = expat.ErrorString(error.code)
        raise FormatError(f"line {error.position[0]}: expected well-formed XML: {reason}") from None
    except DefusedXmlException:
        raise FormatError(
            f"line {reader.CurrentLineNumber}: XML entities are not expanded"
        ) from None
    if root.tag not in roots:
        raise FormatError(f"line {line(root)}: expected <{roots[0]}>, found <{root.tag}>")
    return root


def line(element: Element) -> int:
    return int(element.attrib[_LINE])


def only(parent: Element, tag: str) -> Element:
    found = parent.findall(tag)
    if len(found) != 1:
        raise FormatError(
            f"line {line(parent)}: expected one <{tag}> in <{parent.tag}>, found {len(found)}"
        )
    return found[0]


def allow(parent: Element, *tags: str) -> None:
    """Refuse any other child, which might hold something that changes the model."""
    for child in parent:
        if child.tag not in tags:
            expected = " or ".join(f"<{tag}>" for tag in tags)
            raise FormatError(f"line {line(child)}: expected {expected}, found <{child.tag}>")


def text(element: Element | None) -> str:
    return "" if element is None else "".join(element.itertext()).strip()


def legal(content: str) -> bool:
    """Whether a text comes back from an element as it went in."""
    return bool(content) and content.isprintable() and content == content.strip()


def add(parent: Element, tag: str, content: str | None = None, /, **attributes: str) -> Element:
    child = ElementTree.SubElement(parent, tag, attributes)
    child.text = content
    return child


def serialise(root: Element) -> str:
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
