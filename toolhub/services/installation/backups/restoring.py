"""Restores a backup into a home that holds no installation."""

import contextlib
import os
import shutil
from pathlib import Path

from django.conf import settings
from django.db import connection

from toolhub.guards.sandbox import drafts
from toolhub.models import Installation, SandboxRoot
from toolhub.services.errors import Conflict, Invalid
from toolhub.services.installation.backups import archive, databases
from toolhub.services.installation.backups.home_lock import replacing_home
from toolhub.services.installation.backups.scanning import opened
from toolhub.services.installation.backups.unpacking import Unpacker

STAGING = ".restoring"
#: Loading the settings makes a secret key and an empty database, and a new disk comes with `lost+found`.
_IN_AN_EMPTY_HOME = ("secret_key", "setup.lock", "lost+found", STAGING)


def restore_backup(file: Path, manifest: archive.BackupIndex) -> None:
    """Unpack an archive that `archive.read` has checked, check its database, and only then move it into place."""
    home: Path = settings.TOOLHUB_HOME
    database = Path(connection.settings_dict["NAME"]).resolve() if connection.vendor == "sqlite" else None
    with replacing_home(), opened(home) as home_fd:
        _require_empty(home, database)
        _require_same_engine(manifest, database)
        staging = home / STAGING
        # An earlier restore may have been killed.
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir(0o700)
        try:
            _unpack(file, manifest, staging)
            if manifest.database and database:
                _check_sqlite(staging, staging / manifest.database)
                _move_database(staging / manifest.database, database)
            else:
                _fit_to_postgresql(staging)
            # The home's id goes last: without it, Toolhub refuses to start on a restore that was cut short.
            for each in sorted(staging.iterdir(), key=lambda each: each.name == "home_id"):
                _move(each, home / each.name)
            drafts.sync_all(home_fd)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _require_empty(home: Path, database: Path | None) -> None:
    found = [
        each for each in home.iterdir() if each.name not in _IN_AN_EMPTY_HOME and not _leads_only_to(each, database)
    ]
    if database:
        found += [each for each in (database, *_companions(database)) if each.exists() and each.stat().st_size]
    if found:
        raise Conflict(
            f"{min(found)} exists, and a restore overwrites nothing. Move the installation aside, "
            "or set TOOLHUB_HOME to an empty folder."
        )


def _leads_only_to(path: Path, database: Path | None) -> bool:
    """Whether this is the database, or a folder that holds nothing else."""
    if database and path in database.parents:
        return all(_leads_only_to(each, database) for each in path.iterdir())
    return path == database


def _companions(database: Path) -> list[Path]:
    return [Path(f"{database}{suffix}") for suffix in databases.COMPANIONS]


def _require_same_engine(manifest: archive.BackupIndex, database: Path | None) -> None:
    if database and not manifest.database:
        raise Invalid(
            "This backup holds no database. If it was made on PostgreSQL, load the dump into an empty database with "
            "pg_restore, set TOOLHUB_DATABASE_URL to that, and restore again."
        )
    if manifest.database and not database:
        raise Invalid(
            "This backup holds an SQLite database, but TOOLHUB_DATABASE_URL names PostgreSQL. Unset it and restore "
            "again. The operations guide says how to move to PostgreSQL afterwards."
        )


def _unpack(file: Path, manifest: archive.BackupIndex, staging: Path) -> None:
    with opened(staging) as top:
        unpacker = Unpacker(top, staging.parent.stat())
        if archive.read(file, unpacker.add) != manifest:
            raise Invalid(f"{file} changed while it was being read. Nothing was restored.")
        unpacker.finish()


def _check_sqlite(staging: Path, copy: Path) -> None:
    driver = connection.Database  # type: ignore[attr-defined]
    try:
        with contextlib.closing(driver.connect(f"{copy.as_uri()}?immutable=1", uri=True)) as database:
            (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
            home_ids = database.execute(f"SELECT home_id FROM {Installation._meta.db_table}").fetchall()
            roots = database.execute(
                f"SELECT tenant_id, id FROM {SandboxRoot._meta.db_table} WHERE path = ''"
            ).fetchall()
    except driver.DatabaseError as error:
        verdict = str(error)
    if verdict != "ok":
        raise Invalid(f"The database in this backup is damaged: {verdict}. Nothing was restored. Use another backup.")
    if home_ids != [((staging / "home_id").read_text(errors="replace"),)]:
        raise Invalid("The database in this backup belongs to another home folder. Nothing was restored.")
    for tenant_id, root_id in roots:
        if not (staging / f"roots/{tenant_id}/{root_id}").is_dir():
            raise Invalid(f"This backup is incomplete: it lacks roots/{tenant_id}/{root_id}. Nothing was restored.")


def _fit_to_postgresql(staging: Path) -> None:
    """Require the dump of the same installation, and give a folder to each root that only the dump knows.

    The dump may be of an older version, so this reads only columns that every release has.
    """
    loaded = Installation._meta.db_table in connection.introspection.table_names()
    if not loaded or not Installation.objects.filter(home_id=(staging / "home_id").read_text()).exists():
        raise Invalid(
            "The database in TOOLHUB_DATABASE_URL is not this backup's. Load the dump into an empty database first, "
            'with: pg_restore -d "$TOOLHUB_DATABASE_URL" toolhub.dump. Then restore again.'
        )
    with opened(staging) as top:
        unpacker = Unpacker(top, staging.parent.stat())
        for tenant_id, root_id in SandboxRoot.objects.filter(path="").values_list("tenant", "pk"):
            unpacker.make_folders(f"roots/{tenant_id}/{root_id}")


def _move_database(copy: Path, database: Path) -> None:
    """The database may lie outside the home, on another disk."""
    draft = database.with_name(f"{database.name}.restoring")
    try:
        shutil.move(copy, draft)
        with draft.open("rb") as file:
            drafts.sync(file.fileno())
        draft.replace(database)
    finally:
        draft.unlink(missing_ok=True)
    with opened(database.parent) as folder:
        drafts.sync(folder)


def _move(source: Path, target: Path) -> None:
    """A folder exists already if the database lies in it."""
    if target.is_dir():
        for each in source.iterdir():
            _move(each, target / each.name)
    else:
        os.replace(source, target)
