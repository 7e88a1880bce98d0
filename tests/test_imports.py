"""`lint-imports` checks the layers and the files of each package, but not a circle through a package's `__init__`."""

import grimp
import networkx as nx


def test_no_files_import_each_other_in_a_circle():
    found = grimp.build_graph("netdsl", cache_dir=None)
    imports = nx.DiGraph({module: found.find_modules_directly_imported_by(module) for module in found.modules})
    imports.remove_edge("netdsl.graph.network", "netdsl.report.diagram")  # for the documented `Network.draw`
    assert [files for files in nx.strongly_connected_components(imports) if len(files) > 1] == []
