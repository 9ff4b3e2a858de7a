"""The database schema, as a sequence of migrations. Never edit a released migration."""

import sqlite3

from phaselib.errors import PhaselibError

OWNER_ID = 1

MIGRATIONS: tuple[tuple[str, ...], ...] = (
    (
        """CREATE TABLE people (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL,
            role TEXT,  -- null for someone who does not operate
            training_year INTEGER
        )""",
        f"INSERT INTO people (id, name) VALUES ({OWNER_ID}, 'Owner')",
        """CREATE TABLE cases (
            id TEXT PRIMARY KEY,
            procedure TEXT NOT NULL,
            title TEXT NOT NULL,
            notes TEXT NOT NULL DEFAULT '',
            date TEXT,
            surgeon_id INTEGER REFERENCES people,
            added_by INTEGER NOT NULL REFERENCES people,
            added_at REAL NOT NULL,
            withheld TEXT,  -- why the last analysis gave no timeline
            warnings TEXT NOT NULL DEFAULT '[]'
        )""",
        """CREATE TABLE recordings (
            case_id TEXT PRIMARY KEY REFERENCES cases ON DELETE CASCADE,
            fingerprint TEXT NOT NULL UNIQUE,
            file_name TEXT NOT NULL,
            outside_path BLOB,  -- null for an upload, which lies in the case's folder
            duration_s REAL,  -- this and the next are null until a job has read the file
            plays_as_is INTEGER
        )""",
        """CREATE TABLE revisions (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
            created_at REAL NOT NULL,
            model TEXT,
            timeline TEXT NOT NULL
        )""",
        "CREATE INDEX revisions_of_case ON revisions (case_id, id)",
        """CREATE TABLE evidence (
            case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
            source TEXT NOT NULL,
            arrays BLOB NOT NULL,
            PRIMARY KEY (case_id, source)
        )""",
        """CREATE TABLE jobs (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            case_id TEXT REFERENCES cases ON DELETE CASCADE,
            kind TEXT NOT NULL,
            options TEXT NOT NULL,
            interactive INTEGER NOT NULL,
            state TEXT NOT NULL DEFAULT 'queued',
            attempt INTEGER NOT NULL DEFAULT 0,
            stage TEXT NOT NULL DEFAULT '',
            share REAL NOT NULL DEFAULT 0,
            left_s REAL,
            error TEXT,
            UNIQUE (case_id, kind)
        )""",
        "CREATE INDEX jobs_by_state ON jobs (state, kind)",
        "CREATE TABLE deleted_cases (id TEXT PRIMARY KEY)  -- whose files are still to be removed",
    ),
    (
        # From this version, a case may have no recording, and its procedure is '' until detected.
        "ALTER TABLE cases ADD COLUMN imported_as TEXT",
        "CREATE INDEX cases_by_imported_name ON cases (imported_as)",
        "ALTER TABLE revisions ADD COLUMN confirmed_by INTEGER REFERENCES people",
        "ALTER TABLE revisions ADD COLUMN cautions TEXT NOT NULL DEFAULT '[]'",
        """CREATE TABLE exhibits (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
            model TEXT NOT NULL,
            steps TEXT NOT NULL,  -- a digest of the timeline that it was chosen from
            about TEXT NOT NULL,
            jpeg BLOB NOT NULL
        )""",
        "CREATE INDEX exhibits_of_case ON exhibits (case_id, model)",
    ),
    (
        "ALTER TABLE people ADD COLUMN since TEXT",
        "ALTER TABLE people ADD COLUMN presenting INTEGER NOT NULL DEFAULT 0",
        """CREATE TABLE masks (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL,
            boxes TEXT NOT NULL,
            for_new_cases INTEGER NOT NULL
        )""",
        "ALTER TABLE cases ADD COLUMN complex INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE cases ADD COLUMN complications TEXT NOT NULL DEFAULT '[]'",
        "ALTER TABLE cases ADD COLUMN excluded TEXT",
        "ALTER TABLE cases ADD COLUMN mask_id INTEGER REFERENCES masks",
        "ALTER TABLE cases ADD COLUMN blanked TEXT NOT NULL DEFAULT '[]'",
        "ALTER TABLE cases ADD COLUMN blank_detected INTEGER NOT NULL DEFAULT 1",
        "CREATE INDEX cases_by_age ON cases (added_at DESC, id)",
        """CREATE TABLE performers (
            case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
            step TEXT NOT NULL,  -- a step without a row is the case's surgeon's
            person_id INTEGER REFERENCES people,  -- null for someone who is not on the roster
            PRIMARY KEY (case_id, step)
        )""",
        """CREATE TABLE comments (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
            at_s REAL NOT NULL,
            text TEXT NOT NULL,
            author_id INTEGER NOT NULL REFERENCES people,
            written_at REAL NOT NULL
        )""",
        "CREATE INDEX comments_of_case ON comments (case_id)",
        """CREATE TABLE unsaved_work (
            case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
            person_id INTEGER NOT NULL REFERENCES people,
            revision INTEGER,  -- the one that it builds on, which may be gone
            work TEXT NOT NULL,
            PRIMARY KEY (case_id, person_id)
        )""",
        """CREATE TABLE stills (
            case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
            time_s REAL NOT NULL,
            jpeg BLOB NOT NULL,
            PRIMARY KEY (case_id, time_s)
        )""",
        "CREATE TABLE playlists (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL)",
        """CREATE TABLE moments (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            playlist_id INTEGER NOT NULL REFERENCES playlists ON DELETE CASCADE,
            case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
            start_s REAL NOT NULL,
            end_s REAL NOT NULL,
            note TEXT NOT NULL,
            place INTEGER NOT NULL
        )""",
        "CREATE TABLE reference_sets (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL)",
        """CREATE TABLE reference_cases (
            set_id INTEGER NOT NULL REFERENCES reference_sets ON DELETE CASCADE,
            case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
            PRIMARY KEY (case_id, set_id)
        )""",
    ),
    (
        "ALTER TABLE evidence ADD COLUMN weight REAL NOT NULL DEFAULT 1",
        "ALTER TABLE recordings ADD COLUMN has_sound INTEGER",  # null until a job has read the file
        "ALTER TABLE recordings ADD COLUMN sound_removed INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE recordings ADD COLUMN silenced INTEGER NOT NULL DEFAULT 0",
        """CREATE TABLE speech (
            case_id TEXT PRIMARY KEY REFERENCES cases ON DELETE CASCADE,
            chosen_language TEXT,
            microphone TEXT,  -- the name of the file that lies in the case's folder
            offset_s REAL NOT NULL DEFAULT 0,
            transcribed INTEGER NOT NULL DEFAULT 0,
            language TEXT,
            warnings TEXT NOT NULL DEFAULT '[]',
            tracks TEXT NOT NULL DEFAULT '{}'
        )""",
        """CREATE TABLE utterances (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
            start_s REAL NOT NULL,
            end_s REAL NOT NULL,
            text TEXT NOT NULL,
            step TEXT
        )""",
        "CREATE INDEX utterances_of_case ON utterances (case_id)",
    ),
    (
        """CREATE TABLE parts (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
            place INTEGER NOT NULL,
            fingerprint TEXT NOT NULL UNIQUE,
            file_name TEXT NOT NULL,
            outside_path BLOB,  -- null for an upload, which is cases/FOLDER/STORED
            folder TEXT,
            stored TEXT,
            size_bytes INTEGER,
            duration_s REAL
        )""",
        "CREATE INDEX parts_of_case ON parts (case_id, place)",
        "CREATE INDEX parts_by_path ON parts (outside_path)",
        """INSERT INTO parts
            SELECT NULL, case_id, 0, fingerprint, file_name, outside_path,
                iif(outside_path ISNULL, case_id, NULL),
                iif(outside_path ISNULL, iif(silenced, 'picture', 'recording'), NULL),
                NULL, duration_s
            FROM recordings""",
        "ALTER TABLE recordings RENAME TO single_recordings",
        """CREATE TABLE recordings (  -- what holds for a case's parts together
            case_id TEXT PRIMARY KEY REFERENCES cases ON DELETE CASCADE,
            duration_s REAL,  -- this and the next two are null until a job has read the files
            plays_as_is INTEGER,
            has_sound INTEGER,
            sound_removed INTEGER NOT NULL DEFAULT 0
        )""",
        """INSERT INTO recordings
            SELECT case_id, duration_s, plays_as_is, has_sound, sound_removed
            FROM single_recordings""",
        "DROP TABLE single_recordings",
        "ALTER TABLE cases ADD COLUMN trimmed TEXT",
        """CREATE TABLE uploads (  -- still arriving, as cases/ID/recording
            id TEXT PRIMARY KEY,
            person_id INTEGER NOT NULL,
            key TEXT,  -- by which the browser knows the file again; set once a live one has ended
            name TEXT NOT NULL,
            size_bytes INTEGER,  -- null for a live recording
            begun_at REAL NOT NULL,
            procedure TEXT,
            surgeon_id INTEGER REFERENCES people ON DELETE SET NULL,
            UNIQUE (person_id, key)
        )""",
        "ALTER TABLE deleted_cases RENAME TO untidy",  # directories with unreferenced files
        "CREATE TABLE forgotten (fingerprint TEXT PRIMARY KEY)  -- deleted, but still in a folder",
        """CREATE TRIGGER case_gone AFTER DELETE ON cases BEGIN
            REPLACE INTO untidy VALUES (old.id);
        END""",
        """CREATE TRIGGER upload_gone AFTER DELETE ON uploads BEGIN
            REPLACE INTO untidy VALUES (old.id);
        END""",
        """CREATE TRIGGER part_gone AFTER DELETE ON parts BEGIN
            INSERT INTO untidy SELECT old.folder
                WHERE old.folder NOTNULL AND old.folder NOT IN untidy;
            INSERT INTO forgotten SELECT old.fingerprint
                WHERE old.outside_path NOTNULL AND old.fingerprint NOT IN forgotten;
        END""",
        """CREATE TRIGGER part_replaced AFTER UPDATE OF stored ON parts
            WHEN old.folder NOTNULL BEGIN
            REPLACE INTO untidy VALUES (old.folder);
        END""",
        "ALTER TABLE jobs ADD COLUMN crashes INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE jobs ADD COLUMN runner TEXT",  # the process that submitted it to a cluster
        """CREATE TABLE accounts (
            person_id INTEGER PRIMARY KEY REFERENCES people,
            access TEXT NOT NULL,
            password_hash TEXT NOT NULL,
            temporary INTEGER NOT NULL
        )""",
        """CREATE TABLE sessions (
            token_hash TEXT PRIMARY KEY,
            person_id INTEGER NOT NULL REFERENCES accounts ON DELETE CASCADE,
            expires_at REAL NOT NULL
        )""",
        """CREATE TABLE guesses (
            key TEXT PRIMARY KEY,
            count INTEGER NOT NULL,
            last_at REAL NOT NULL
        )""",
        """CREATE TABLE shares (
            case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
            person_id INTEGER NOT NULL REFERENCES accounts ON DELETE CASCADE,
            PRIMARY KEY (person_id, case_id)
        )""",
        """CREATE TABLE events (  -- outlasts the people and the cases that it names
            id INTEGER PRIMARY KEY,
            at REAL NOT NULL,
            who TEXT NOT NULL,
            action TEXT NOT NULL,
            what TEXT NOT NULL,
            case_id TEXT
        )""",
        "CREATE INDEX events_of_case ON events (case_id, who, at)",
        "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    ),
    (
        "ALTER TABLE cases ADD COLUMN complications_recorded INTEGER NOT NULL DEFAULT 0",
        "UPDATE cases SET complications_recorded = complications != '[]'",
        # The outside data set that a case or a surgeon comes from.
        "ALTER TABLE cases ADD COLUMN source TEXT",
        "ALTER TABLE people ADD COLUMN source TEXT",
        "UPDATE people SET source = 'Cataract-101' WHERE name GLOB 'Cataract-101 surgeon [0-9]*'",
        "UPDATE cases SET source = (SELECT source FROM people WHERE id = surgeon_id)",
        """CREATE TABLE case_masks (
            case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
            mask_id INTEGER NOT NULL REFERENCES masks,
            PRIMARY KEY (case_id, mask_id)
        )""",
        "INSERT INTO case_masks SELECT id, mask_id FROM cases WHERE mask_id NOTNULL",
        "ALTER TABLE cases DROP COLUMN mask_id",
        """CREATE TABLE joined_cases (  -- where the files of a case that was joined to another lay
            id TEXT NOT NULL,
            part_id INTEGER NOT NULL REFERENCES parts ON DELETE CASCADE,
            start_s REAL NOT NULL,
            PRIMARY KEY (id, part_id)
        )""",
        # Null until a job has read the file. Until then its stills may be flipped.
        "ALTER TABLE recordings ADD COLUMN mirrored INTEGER",
        # Set if the stored edits cover only this trim.
        "ALTER TABLE unsaved_work ADD COLUMN trimmed TEXT",
        "UPDATE unsaved_work SET trimmed = (SELECT trimmed FROM cases WHERE id = case_id)",
        """CREATE TABLE live_recordings (  -- not ended by their browser, which may send more
            id TEXT PRIMARY KEY,
            person_id INTEGER NOT NULL,
            begun_at REAL NOT NULL
        )""",
    ),
    (
        "ALTER TABLE cases ADD COLUMN supervisor_id INTEGER REFERENCES people",
        "ALTER TABLE comments ADD COLUMN parent_id INTEGER REFERENCES comments ON DELETE CASCADE",
        # Set if the comment is a request for a review.
        "ALTER TABLE comments ADD COLUMN reviewer_id INTEGER REFERENCES people",
        "ALTER TABLE comments ADD COLUMN answered_at REAL",
        "CREATE INDEX comments_by_parent ON comments (parent_id)",
        "CREATE INDEX comments_by_reviewer ON comments (reviewer_id)",
        """CREATE TABLE unread_comments (
            person_id INTEGER NOT NULL REFERENCES accounts ON DELETE CASCADE,
            comment_id INTEGER NOT NULL REFERENCES comments ON DELETE CASCADE,
            PRIMARY KEY (comment_id, person_id)
        )""",
        """CREATE TABLE ratings (
            case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
            role TEXT NOT NULL,
            rater_id INTEGER NOT NULL REFERENCES people,  -- the owner if the rater is not named
            rubric TEXT NOT NULL,
            item TEXT NOT NULL,
            score INTEGER NOT NULL,
            rated_at REAL NOT NULL,
            PRIMARY KEY (case_id, role, rater_id, rubric, item)
        ) WITHOUT ROWID""",
        """CREATE TABLE rubric_stills (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
            rubric TEXT NOT NULL,
            at_s REAL NOT NULL,
            author_id INTEGER NOT NULL REFERENCES people,
            jpeg BLOB NOT NULL
        )""",
        "CREATE INDEX rubric_stills_of_case ON rubric_stills (case_id)",
        """CREATE TABLE complication_times (
            id INTEGER PRIMARY KEY,
            case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
            name TEXT NOT NULL,  -- one of cases.complications
            at_s REAL NOT NULL
        )""",
        "CREATE INDEX complication_times_of_case ON complication_times (case_id)",
        """CREATE TRIGGER complication_removed AFTER UPDATE OF complications ON cases BEGIN
            DELETE FROM complication_times WHERE case_id = new.id
                AND name NOT IN (SELECT value FROM json_each(new.complications));
        END""",
        """CREATE TABLE goals (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            person_id INTEGER NOT NULL REFERENCES people,
            text TEXT NOT NULL,
            set_on TEXT NOT NULL,
            is_met INTEGER NOT NULL
        )""",
        """CREATE TABLE reviews (  -- signed by the committee, and never changed
            id INTEGER PRIMARY KEY,
            person_id INTEGER NOT NULL REFERENCES people,
            since TEXT NOT NULL,
            until TEXT NOT NULL,
            figures TEXT NOT NULL,
            UNIQUE (person_id, since, until)
        )""",
        """CREATE TABLE decisions (
            id INTEGER PRIMARY KEY,
            review_id INTEGER NOT NULL REFERENCES reviews,
            text TEXT NOT NULL,
            signed_by TEXT NOT NULL,
            signed_on TEXT NOT NULL
        )""",
    ),
    (
        """CREATE TABLE scans (
            case_id TEXT PRIMARY KEY REFERENCES cases ON DELETE CASCADE,
            scanned_from_s REAL NOT NULL,
            scanned_to_s REAL NOT NULL,
            out_of_view TEXT NOT NULL,
            scene_known INTEGER NOT NULL
        )""",
        """CREATE TABLE text_regions (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            case_id TEXT NOT NULL REFERENCES cases ON DELETE CASCADE,
            region TEXT NOT NULL,
            detected TEXT,  -- the region as it was found, once a person has edited it
            dismissed INTEGER NOT NULL DEFAULT 0
        )""",
        "CREATE INDEX text_regions_of_case ON text_regions (case_id)",
        "ALTER TABLE cases ADD COLUMN starred INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE moments ADD COLUMN caption TEXT NOT NULL DEFAULT ''",
        # A playback job also read a recording and removed its audio, which a scan job does now.
        "UPDATE jobs SET kind = 'scan', options = '{}' WHERE kind = 'playback'",
    ),
)


def is_current(db: sqlite3.Connection) -> bool:
    return get_version(db) == len(MIGRATIONS)


def migrate(db: sqlite3.Connection) -> None:
    """Apply the pending migrations inside the caller's transaction."""
    for migration in MIGRATIONS[get_version(db) :]:
        for statement in migration:
            db.execute(statement)
    db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def get_version(db: sqlite3.Connection) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        raise PhaselibError("This library was saved by a newer phaselib. Upgrade to open it.")
    return version
