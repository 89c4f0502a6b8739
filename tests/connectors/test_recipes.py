"""The recipes of docs/flow-recipes.md that are not marked as untried, as they are written there."""

import re

import pytest

from bench.servers.stores import ROOT

STYLESHEET = """<stylesheet version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform"><output method="text"/>
<template match="/">Due: <value-of select="order"/></template></stylesheet>"""
SCHEMA = """<s:schema xmlns:s="http://www.w3.org/2001/XMLSchema"><s:element name="order" type="s:int"/></s:schema>"""


@pytest.mark.parametrize("title, result", [("TransformXml", b"Due: 7"), ("ValidateXml", b"<order>7</order>")])
def test_a_recipe_takes_a_good_order_and_reads_no_file_for_a_bad_one(vhost, node, title, result):
    script = re.search(rf"### {title}\n.*?```sh\n(.*?)```", (ROOT / "docs/flow-recipes.md").read_text(), re.DOTALL)[1]
    for name, text in [("invoice.xsl", STYLESHEET), ("order.xsd", SCHEMA), ("private", "12345")]:
        (node.files / name).write_text(text)
    node.script.write_text(script.replace("/etc/shop", str(node.files)))
    vhost.step("exec", command=str(node.script))
    prying = f'<!DOCTYPE order [<!ENTITY x SYSTEM "{node.files}/private">]><order>&x;</order>'
    disguised = '<?xml version="1.0" encoding="UTF-7"?>' + prying.replace("<", "+ADw-")
    vhost.put("<order>", prying, prying.encode("utf-16"), disguised, "<order>7</order>")
    assert result in vhost.bodies(1)[0]
    assert "12345" not in str(vhost.take(4, "failed"))
