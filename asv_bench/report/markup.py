"""HTML and SVG as trees, so that no string can ever be taken for markup."""

from __future__ import annotations

from xml.etree.ElementTree import Element

Content = Element | str


def tag(name: str, /, *contents: Content, **attributes: object) -> Element:
    """In an attribute's name `_` stands for `-`, and one at its end is dropped, as in `class_`."""
    named = {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()}
    element = Element(name, named)
    for content in contents:
        if isinstance(content, Element):
            element.append(content)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + content
        else:
            element.text = (element.text or "") + content
    return element
