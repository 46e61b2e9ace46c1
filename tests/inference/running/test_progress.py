import nbformat
from nbclient import NotebookClient

CELL = """
import time
from bayesieve.inference.running.progress import progress

with progress(True) as show:
    show("Tuning", 0.5)
    time.sleep(0.3)
    show("Sampling", 0.5)
"""


def test_in_a_notebook_the_bar_is_redrawn_in_place_and_leaves_nothing():
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)])
    client, shown = NotebookClient(notebook), []
    process = client.process_message

    def watch(message, *rest):
        if message["msg_type"] == "update_display_data":
            shown.append(message["content"]["data"]["text/plain"])
        return process(message, *rest)

    client.process_message = watch
    client.execute()
    assert [text.split()[:1] for text in shown] == [["Tuning"], ["Sampling"], []]
    assert [output["data"] for output in notebook.cells[0].outputs] == [{"text/plain": ""}]
