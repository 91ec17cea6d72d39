"""Paging, tokens and interruptions, against a minimal DICOMweb server on loopback."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

import pydicom
import pytest

from rcaf_monai.data.importing.dicomweb import TOKEN_VARIABLE
from tests.pacs_exports import run_import, write_exported_study, write_rows
from tests.support import read_tree

TOKEN = "test-token-4711"
MAX_PAGE_SIZE = 2


class RequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        query, uids = dict(parse_qsl(url.query)), url.path.split("/")[3::2]
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.send_error(401)
        elif len(uids) < 3:
            keyword = "SOPInstanceUID" if uids else "StudyInstanceUID"
            headers = {
                header.get(keyword): header.to_json_dict()
                for header in server.headers.values()
                if uids in ([], [header.StudyInstanceUID])
                and query.get("PatientID") in (None, header.PatientID)
            }
            page = list(headers.values())[int(query["offset"]) * server.applies_offset :][:MAX_PAGE_SIZE]
            self.send_content("application/dicom+json", json.dumps(page).encode())
        elif status := server.failures.get(uids[2]):
            self.send_error(status)
        else:
            server.retrieved_uids.append(uids[2])
            (path,) = (path for path, header in server.headers.items() if header.SOPInstanceUID == uids[2])
            content = b"--part\r\nContent-Type: application/dicom\r\n\r\n%b\r\n--part--" % path.read_bytes()
            self.send_content('multipart/related; type="application/dicom"; boundary=part', content)

    def send_content(self, content_type, content):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def table(tmp_path):
    rows = [["Accession", "Diagnosis"], *([number, "PTC"] for number in range(1, 5))]
    return write_rows(tmp_path / "table.csv", rows)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves 5 studies of 3 images each. The last study is not in the table."""
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN + "\n")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), RequestHandler) as server:
        server.headers = {
            path: pydicom.dcmread(path, stop_before_pixels=True)
            for number in range(1, 6)
            for path in write_exported_study(
                tmp_path / "export", f"p{number}", f"00{number}", images=[{}] * 3
            )
        }
        server.uids = [header.SOPInstanceUID for header in server.headers.values()]
        server.url = f"http://127.0.0.1:{server.server_port}/dicom-web"
        server.failures, server.retrieved_uids, server.applies_offset = {}, [], True
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_interrupted_import_resumes_and_equals_that_of_the_directory(server, table, tmp_path, capsys):
    server.failures = {server.uids[7]: 500}
    with pytest.raises(SystemExit, match="HTTP status 500"):
        run_import(server.url, table, tmp_path / "web")
    server.failures = {}
    output = run_import(server.url, table, tmp_path / "web")
    expected = run_import(tmp_path / "export", table, tmp_path / "directory")

    assert server.retrieved_uids == server.uids[:12]
    assert read_tree(output.directory / "images") == read_tree(expected.directory / "images")
    assert (output.directory / "manifest.csv").read_bytes() == (
        expected.directory / "manifest.csv"
    ).read_bytes()
    assert output.get_reasons("study", "accession") == {"005": "no row of the table matches it"}
    assert not (output.directory / "downloads").exists()
    assert TOKEN not in repr([read_tree(output.directory), capsys.readouterr()])


def test_an_instance_that_the_server_lacks_is_listed(server, table, tmp_path):
    server.failures = {server.uids[0]: 404}
    output = run_import(server.url, table, tmp_path / "web")
    assert len(output.manifest) == 11 and "404" in output.get_reasons("file")[server.uids[0]]


def test_search_filters_reach_the_server(server, table, tmp_path):
    output = run_import(server.url, table, tmp_path / "web", "--search", "PatientID=p2")
    assert output.get_labels() == {"002": "malignant"}


def test_a_server_that_ignores_the_offset_is_refused(server, table, tmp_path):
    server.applies_offset = False
    with pytest.raises(SystemExit, match="repeats a page"):
        run_import(server.url, table, tmp_path / "web")


@pytest.mark.parametrize(
    ("token", "user", "message"),
    [
        ("secret", "", f"HTTP status 401.\n *Put a valid token in {TOKEN_VARIABLE}"),
        ("secret\nline", "", "not one line of ASCII text"),
        ("", "user:secret@", "has a user name"),
    ],
)
def test_invalid_credentials_are_never_printed(token, user, message, server, table, tmp_path, monkeypatch):
    monkeypatch.setenv(TOKEN_VARIABLE, token)
    with pytest.raises(SystemExit, match=message) as exit_info:
        run_import(server.url.replace("//", f"//{user}"), table, tmp_path / "web")
    assert "secret" not in exit_info.value.code and not (tmp_path / "web").exists()


def test_a_token_is_not_sent_over_http_beyond_loopback(server, table, tmp_path, monkeypatch):
    monkeypatch.setattr("rcaf_monai.data.importing.dicomweb._LOOPBACK_HOSTS", ())
    with pytest.raises(SystemExit, match="unencrypted"):
        run_import(server.url, table, tmp_path / "web")
