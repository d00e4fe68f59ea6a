"""What the build does about a library that is missing. The mirror is a folder, so no network is used."""

import hashlib
import shutil

import pytest
from support import ROOT


@pytest.fixture
def configure(sweep):
    """Configures a project that fetches one archive, and returns CMake's run."""
    for name in ("include/tiny.h", "docs/manual.txt"):
        path = sweep.folder / "tiny-1" / name
        path.parent.mkdir(parents=True)
        path.write_text(name)
    archive = shutil.make_archive(
        sweep.folder / "my mirror" / "tiny-1", "zip", sweep.folder, "tiny-1"
    )
    with open(archive, "rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    (sweep.folder / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(user NONE)
        include("{ROOT}/cmake/Fetch.cmake")
        if(ALSO)
          hpsweep_fetch(other o/other.zip 0 libother-dev other TERMS LICENSE)
        endif()
        hpsweep_fetch(tiny t/tiny-1.zip {sha256} libtiny-dev tiny TERMS LICENSE ONLY tiny-1/include)
        hpsweep_report_missing()
        file(GLOB_RECURSE files RELATIVE ${{source}} ${{source}}/*)
        message(STATUS "found ${{files}}.")
    """)
    return lambda *flags, status=0: sweep.spawn(["cmake", "-GNinja", "-Bbuild", *flags]).wait(
        status
    )


def test_all_failed_downloads_are_named_at_once_and_the_remedy_works(sweep, configure):
    err = configure("-DHPSWEEP_MIRROR=nowhere", "-DALSO=ON", status=1).err
    for remedy in ("apt install libother-dev libtiny-dev", "/t/tiny-1.zip", "MIRROR=DIR"):
        assert remedy in err
    assert "found include/tiny.h." in configure("-DHPSWEEP_MIRROR=my mirror", "-DALSO=OFF").out
    shutil.rmtree(sweep.folder / "my mirror")
    assert "found include/tiny.h." in configure().out


def test_an_archive_with_another_hash_is_not_unpacked(sweep, configure):
    with (sweep.folder / "my mirror" / "tiny-1.zip").open("ab") as file:
        file.write(b"\0")
    assert "SHA-256" in configure("-DHPSWEEP_MIRROR=my mirror", status=1).err
    assert list((sweep.folder / "build").rglob("tiny.h")) == []
