SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.tbwatch_curve (
    series_id bigint NOT NULL,
    step bigint NOT NULL,
    byte_offset bigint NOT NULL,
    ordinal bigint NOT NULL,
    wall_time double precision,
    value double precision,
    crc integer NOT NULL,
    file integer NOT NULL,
    stretch integer NOT NULL,
    labels_id integer NOT NULL
);
CREATE TABLE public.tbwatch_files (
    run_id integer NOT NULL,
    number integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    generation integer NOT NULL,
    stretches_back integer NOT NULL,
    head bigint,
    known_offset bigint NOT NULL,
    known_crc bigint NOT NULL,
    sort_key text COLLATE pg_catalog."C"
);
CREATE TABLE public.tbwatch_labels (
    id integer NOT NULL,
    json text NOT NULL
);
CREATE TABLE public.tbwatch_run_labels (
    run_id integer NOT NULL,
    labels_id integer NOT NULL
);
CREATE TABLE public.tbwatch_runs (
    id integer NOT NULL,
    source text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    labels_id integer,
    last_write double precision,
    kept_step bigint
);
CREATE TABLE public.tbwatch_series (
    id bigint NOT NULL,
    run_id integer NOT NULL,
    tag text NOT NULL COLLATE pg_catalog."C",
    revision bigint DEFAULT 0 NOT NULL,
    hidden bigint DEFAULT 0 NOT NULL,
    unrolled bigint DEFAULT 0 NOT NULL,
    top bigint,
    reached bigint,
    newest_file integer,
    newest_stretch integer,
    latest_file integer,
    latest_step bigint,
    latest_wall_time double precision,
    latest_value double precision,
    top_value double precision,
    lowest double precision,
    highest double precision
);
CREATE VIEW public.curves AS
 SELECT runs.source,
    runs.name AS run,
    series.tag,
    points.step,
    points.wall_time,
    points.value,
    ( SELECT tbwatch_files.name
           FROM public.tbwatch_files
          WHERE ((tbwatch_files.run_id = runs.id) AND (tbwatch_files.number = points.file))) AS file,
    points.byte_offset,
    points.ordinal,
    ((points.crc)::bigint & '4294967295'::bigint) AS crc,
    (replace(replace(replace(replace(labels.json, '\\'::text, '\u005c'::text), '\u241b'::text, '\u241b\u241b'::text), '\u2400'::text, '\u241b\u2400'::text), '\u0000'::text, '\u2400'::text))::jsonb AS labels
   FROM ((((public.tbwatch_runs runs
     JOIN public.tbwatch_run_labels used ON ((used.run_id = runs.id)))
     JOIN public.tbwatch_labels labels ON ((labels.id = used.labels_id)))
     JOIN public.tbwatch_series series ON ((series.run_id = runs.id)))
     JOIN LATERAL ( SELECT tbwatch_curve.series_id,
            tbwatch_curve.step,
            tbwatch_curve.byte_offset,
            tbwatch_curve.ordinal,
            tbwatch_curve.wall_time,
            tbwatch_curve.value,
            tbwatch_curve.crc,
            tbwatch_curve.file,
            tbwatch_curve.stretch,
            tbwatch_curve.labels_id
           FROM public.tbwatch_curve
          WHERE ((tbwatch_curve.series_id = series.id) AND (tbwatch_curve.labels_id = labels.id))
         LIMIT NULLIF(series.id, series.id)) points ON (true));
CREATE TABLE public.tbwatch_folders (
    run_id integer NOT NULL,
    nth integer NOT NULL,
    folder text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.tbwatch_hparams (
    run_id integer NOT NULL,
    digest bigint NOT NULL,
    size integer NOT NULL,
    json text NOT NULL COLLATE pg_catalog."C"
);
CREATE VIEW public.hparams AS
 SELECT runs.source,
    runs.name AS run,
    pairs.key,
    (pairs.value #>> '{}'::text[]) AS value,
    replace(json_typeof(pairs.value), 'string'::text, 'text'::text) AS type,
        CASE
            WHEN (json_typeof(pairs.value) = 'number'::text) THEN ((pairs.value)::text)::double precision
            ELSE NULL::double precision
        END AS number
   FROM ((public.tbwatch_runs runs
     JOIN public.tbwatch_hparams stored ON ((stored.run_id = runs.id)))
     CROSS JOIN LATERAL json_each((replace(replace(replace(replace(stored.json, '\\'::text, '\u005c'::text), '\u241b'::text, '\u241b\u241b'::text), '\u2400'::text, '\u241b\u2400'::text), '\u0000'::text, '\u2400'::text))::json) pairs(key, value))
  WHERE ((runs.labels_id IS NOT NULL) AND (NOT (EXISTS ( SELECT parents.id
           FROM (public.tbwatch_folders folders
             CROSS JOIN public.tbwatch_runs parents)
          WHERE ((folders.folder = runs.name) AND (parents.id = folders.run_id) AND (parents.source = runs.source) AND (parents.labels_id IS NOT NULL))))));
CREATE TABLE public.tbwatch_incidents (
    run_id integer NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    step bigint NOT NULL,
    tag text NOT NULL COLLATE pg_catalog."C",
    message text NOT NULL COLLATE pg_catalog."C",
    wall_time double precision,
    is_news integer NOT NULL
);
CREATE VIEW public.incidents AS
 SELECT runs.source,
    runs.name AS run,
    tbwatch_incidents.kind,
    tbwatch_incidents.tag,
    tbwatch_incidents.step,
    tbwatch_incidents.message,
    tbwatch_incidents.wall_time
   FROM ((public.tbwatch_incidents
     JOIN public.tbwatch_runs own ON (((own.id = tbwatch_incidents.run_id) AND (own.labels_id IS NOT NULL))))
     JOIN public.tbwatch_runs runs ON ((runs.id = COALESCE(( SELECT parents.id
           FROM (public.tbwatch_folders folders
             CROSS JOIN public.tbwatch_runs parents)
          WHERE ((folders.folder = own.name) AND (parents.id = folders.run_id) AND (parents.source = own.source) AND (parents.labels_id IS NOT NULL))
         LIMIT 1), own.id))));
CREATE TABLE public.tbwatch_inbox (
    id bigint NOT NULL,
    previous bigint,
    nth integer NOT NULL,
    series_id bigint NOT NULL,
    step bigint NOT NULL,
    byte_offset bigint NOT NULL,
    ordinal bigint NOT NULL,
    wall_time double precision,
    value double precision,
    crc integer NOT NULL,
    file integer NOT NULL,
    stretch integer NOT NULL,
    labels_id integer NOT NULL
);
CREATE TABLE public.tbwatch_reporters (
    watcher text NOT NULL COLLATE pg_catalog."C",
    valid_for double precision NOT NULL,
    valid_until double precision NOT NULL,
    is_watching integer NOT NULL,
    is_gone integer NOT NULL
);
CREATE TABLE public.tbwatch_shown (
    run_id integer NOT NULL,
    watcher text NOT NULL COLLATE pg_catalog."C",
    heir text NOT NULL COLLATE pg_catalog."C",
    told text COLLATE pg_catalog."C"
);
CREATE TABLE public.tbwatch_stretches (
    series_id bigint NOT NULL,
    file integer NOT NULL,
    stretch integer NOT NULL,
    began_at double precision,
    first_offset bigint NOT NULL,
    first_ordinal bigint NOT NULL,
    ended_at double precision,
    last_offset bigint NOT NULL,
    last_ordinal bigint NOT NULL,
    first_step bigint NOT NULL,
    last_step bigint NOT NULL,
    second_step bigint,
    points bigint NOT NULL,
    rolls_back integer NOT NULL,
    reached bigint,
    top bigint
);
CREATE TABLE public.tbwatch_verdicts (
    run_id integer NOT NULL,
    watcher text NOT NULL COLLATE pg_catalog."C",
    nth bigint NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    reason text NOT NULL COLLATE pg_catalog."C",
    host text NOT NULL COLLATE pg_catalog."C",
    step bigint,
    json text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.tbwatch_waiting (
    series_id bigint NOT NULL,
    newest bigint NOT NULL
);
CREATE VIEW public.runs AS
 SELECT runs.source,
    runs.name AS run,
        CASE
            WHEN ((verdicts.state = 'running'::text) AND (reporters.valid_until < (EXTRACT(epoch FROM statement_timestamp()))::double precision)) THEN 'silent'::text
            ELSE verdicts.state
        END AS state,
        CASE
            WHEN ((verdicts.state = 'running'::text) AND (reporters.valid_until < (EXTRACT(epoch FROM statement_timestamp()))::double precision)) THEN 'Its watcher is gone, so nothing more is known of it.'::text
            ELSE verdicts.reason
        END AS reason,
    COALESCE(runs.kept_step, ( SELECT NULL::bigint AS int8
           FROM generate_series(1, 10000) generate_series(generate_series)
          WHERE (runs.id IS NULL)
        UNION ALL
        ( SELECT votes.vote
           FROM ( SELECT
                        CASE
                            WHEN (latest.file = newest.number) THEN latest.step
                            ELSE ( SELECT tbwatch_stretches.last_step
                               FROM public.tbwatch_stretches
                              WHERE ((tbwatch_stretches.series_id = latest.id) AND (tbwatch_stretches.file = newest.number) AND (tbwatch_stretches.last_step <> 0))
                              ORDER BY tbwatch_stretches.stretch DESC
                             LIMIT 1)
                        END AS vote
                   FROM (( SELECT tbwatch_files.number
                           FROM public.tbwatch_files
                          WHERE ((tbwatch_files.run_id = runs.id) AND (tbwatch_files.number = ANY (ARRAY[( SELECT files.number
                                   FROM (( SELECT series.id,
    series.run_id,
    series.tag,
    series.hidden,
    (series.revision + COALESCE(inbox.nth, 0)) AS revision,
    COALESCE(inbox.file, series.latest_file) AS file,
    COALESCE(inbox.step, series.latest_step) AS step,
  CASE
   WHEN (inbox.id IS NULL) THEN series.latest_wall_time
   ELSE inbox.wall_time
  END AS wall_time,
  CASE
   WHEN (inbox.id IS NULL) THEN series.latest_value
   ELSE inbox.value
  END AS value
   FROM ((public.tbwatch_series series
     LEFT JOIN public.tbwatch_waiting waiting ON ((waiting.series_id = series.id)))
     LEFT JOIN public.tbwatch_inbox inbox ON ((inbox.id = waiting.newest)))) latest_1
                                     JOIN public.tbwatch_files files ON (((files.run_id = latest_1.run_id) AND (files.number = latest_1.file))))
                                  WHERE ((latest_1.run_id = runs.id) AND (latest_1.step <> 0) AND (NOT (EXISTS ( SELECT 1
   FROM public.tbwatch_files later
  WHERE ((later.run_id = runs.id) AND (later.name = files.name) AND (later.generation > files.generation) AND (EXISTS ( SELECT 1
     FROM ( SELECT series.id,
        series.run_id,
        series.tag,
        series.hidden,
        (series.revision + COALESCE(inbox.nth, 0)) AS revision,
        COALESCE(inbox.file, series.latest_file) AS file,
        COALESCE(inbox.step, series.latest_step) AS step,
      CASE
       WHEN (inbox.id IS NULL) THEN series.latest_wall_time
       ELSE inbox.wall_time
      END AS wall_time,
      CASE
       WHEN (inbox.id IS NULL) THEN series.latest_value
       ELSE inbox.value
      END AS value
       FROM ((public.tbwatch_series series
         LEFT JOIN public.tbwatch_waiting waiting ON ((waiting.series_id = series.id)))
         LEFT JOIN public.tbwatch_inbox inbox ON ((inbox.id = waiting.newest)))) latest_2
    WHERE ((latest_2.run_id = runs.id) AND (latest_2.file = later.number) AND (latest_2.step <> 0)))))))))
                                  GROUP BY files.number, files.name, files.sort_key
                                 HAVING (max(
CASE
 WHEN ((latest_1.wall_time >= (1262304000)::double precision) AND (latest_1.wall_time <= ('4102444800'::bigint)::double precision)) THEN latest_1.wall_time
 ELSE NULL::double precision
END) IS NOT NULL)
                                  ORDER BY (max(
CASE
 WHEN ((latest_1.wall_time >= (1262304000)::double precision) AND (latest_1.wall_time <= ('4102444800'::bigint)::double precision)) THEN latest_1.wall_time
 ELSE NULL::double precision
END)) DESC, files.sort_key DESC, files.name DESC
                                 LIMIT 1), ( SELECT files.number
                                   FROM (( SELECT series.id,
    series.run_id,
    series.tag,
    series.hidden,
    (series.revision + COALESCE(inbox.nth, 0)) AS revision,
    COALESCE(inbox.file, series.latest_file) AS file,
    COALESCE(inbox.step, series.latest_step) AS step,
  CASE
   WHEN (inbox.id IS NULL) THEN series.latest_wall_time
   ELSE inbox.wall_time
  END AS wall_time,
  CASE
   WHEN (inbox.id IS NULL) THEN series.latest_value
   ELSE inbox.value
  END AS value
   FROM ((public.tbwatch_series series
     LEFT JOIN public.tbwatch_waiting waiting ON ((waiting.series_id = series.id)))
     LEFT JOIN public.tbwatch_inbox inbox ON ((inbox.id = waiting.newest)))) latest_1
                                     JOIN public.tbwatch_files files ON (((files.run_id = latest_1.run_id) AND (files.number = latest_1.file))))
                                  WHERE ((latest_1.run_id = runs.id) AND (latest_1.step <> 0) AND (NOT (EXISTS ( SELECT 1
   FROM public.tbwatch_files later
  WHERE ((later.run_id = runs.id) AND (later.name = files.name) AND (later.generation > files.generation) AND (EXISTS ( SELECT 1
     FROM ( SELECT series.id,
        series.run_id,
        series.tag,
        series.hidden,
        (series.revision + COALESCE(inbox.nth, 0)) AS revision,
        COALESCE(inbox.file, series.latest_file) AS file,
        COALESCE(inbox.step, series.latest_step) AS step,
      CASE
       WHEN (inbox.id IS NULL) THEN series.latest_wall_time
       ELSE inbox.wall_time
      END AS wall_time,
      CASE
       WHEN (inbox.id IS NULL) THEN series.latest_value
       ELSE inbox.value
      END AS value
       FROM ((public.tbwatch_series series
         LEFT JOIN public.tbwatch_waiting waiting ON ((waiting.series_id = series.id)))
         LEFT JOIN public.tbwatch_inbox inbox ON ((inbox.id = waiting.newest)))) latest_2
    WHERE ((latest_2.run_id = runs.id) AND (latest_2.file = later.number) AND (latest_2.step <> 0)))))))))
                                  GROUP BY files.number, files.name, files.sort_key
                                 HAVING (max(
CASE
 WHEN ((latest_1.wall_time >= (1262304000)::double precision) AND (latest_1.wall_time <= ('4102444800'::bigint)::double precision)) THEN latest_1.wall_time
 ELSE NULL::double precision
END) IS NULL)
                                  ORDER BY (max(
CASE
 WHEN ((latest_1.wall_time >= (1262304000)::double precision) AND (latest_1.wall_time <= ('4102444800'::bigint)::double precision)) THEN latest_1.wall_time
 ELSE NULL::double precision
END)) DESC, files.sort_key DESC, files.name DESC
                                 LIMIT 1)])))
                          ORDER BY tbwatch_files.sort_key DESC, tbwatch_files.name DESC
                         LIMIT 1) newest
                     CROSS JOIN ( SELECT series.id,
                            series.run_id,
                            series.tag,
                            series.hidden,
                            (series.revision + COALESCE(inbox.nth, 0)) AS revision,
                            COALESCE(inbox.file, series.latest_file) AS file,
                            COALESCE(inbox.step, series.latest_step) AS step,
                                CASE
                                    WHEN (inbox.id IS NULL) THEN series.latest_wall_time
                                    ELSE inbox.wall_time
                                END AS wall_time,
                                CASE
                                    WHEN (inbox.id IS NULL) THEN series.latest_value
                                    ELSE inbox.value
                                END AS value
                           FROM ((public.tbwatch_series series
                             LEFT JOIN public.tbwatch_waiting waiting ON ((waiting.series_id = series.id)))
                             LEFT JOIN public.tbwatch_inbox inbox ON ((inbox.id = waiting.newest)))) latest)
                  WHERE (latest.run_id = runs.id)) votes
          WHERE (votes.vote <> 0)
          GROUP BY votes.vote
          ORDER BY (count(*)) DESC, votes.vote DESC
         LIMIT 1)
 LIMIT 1), (( SELECT 0
           FROM public.tbwatch_series
          WHERE (tbwatch_series.run_id = runs.id)
         LIMIT 1))::bigint, verdicts.step) AS step,
    runs.last_write,
    verdicts.host,
    (replace(replace(replace(replace(labels.json, '\\'::text, '\u005c'::text), '\u241b'::text, '\u241b\u241b'::text), '\u2400'::text, '\u241b\u2400'::text), '\u0000'::text, '\u2400'::text))::jsonb AS labels
   FROM (((((public.tbwatch_runs runs
     LEFT JOIN public.tbwatch_shown shown ON ((shown.run_id = runs.id)))
     LEFT JOIN public.tbwatch_reporters chosen ON ((chosen.watcher = shown.watcher)))
     LEFT JOIN public.tbwatch_verdicts verdicts ON (((verdicts.run_id = runs.id) AND (verdicts.watcher =
        CASE
            WHEN (chosen.valid_until < (EXTRACT(epoch FROM statement_timestamp()))::double precision) THEN shown.heir
            ELSE shown.watcher
        END))))
     LEFT JOIN public.tbwatch_reporters reporters ON ((reporters.watcher = verdicts.watcher)))
     JOIN public.tbwatch_labels labels ON ((labels.id = runs.labels_id)))
  WHERE ((runs.labels_id IS NOT NULL) AND (NOT (EXISTS ( SELECT parents.id
           FROM (public.tbwatch_folders folders
             CROSS JOIN public.tbwatch_runs parents)
          WHERE ((folders.folder = runs.name) AND (parents.id = folders.run_id) AND (parents.source = runs.source) AND (parents.labels_id IS NOT NULL))))));
CREATE TABLE public.tbwatch_hidden (
    series_id bigint NOT NULL,
    step bigint NOT NULL,
    byte_offset bigint NOT NULL,
    ordinal bigint NOT NULL,
    wall_time double precision,
    value double precision,
    crc integer NOT NULL,
    file integer NOT NULL,
    stretch integer NOT NULL,
    labels_id integer NOT NULL
);
CREATE VIEW public.scalars AS
 SELECT runs.source,
    runs.name AS run,
    series.tag,
    points.step,
    points.wall_time,
    points.value,
    ( SELECT tbwatch_files.name
           FROM public.tbwatch_files
          WHERE ((tbwatch_files.run_id = runs.id) AND (tbwatch_files.number = points.file))) AS file,
    points.byte_offset,
    points.ordinal,
    ((points.crc)::bigint & '4294967295'::bigint) AS crc,
    (replace(replace(replace(replace(labels.json, '\\'::text, '\u005c'::text), '\u241b'::text, '\u241b\u241b'::text), '\u2400'::text, '\u241b\u2400'::text), '\u0000'::text, '\u2400'::text))::jsonb AS labels
   FROM ((((public.tbwatch_runs runs
     JOIN public.tbwatch_run_labels used ON ((used.run_id = runs.id)))
     JOIN public.tbwatch_labels labels ON ((labels.id = used.labels_id)))
     JOIN public.tbwatch_series series ON ((series.run_id = runs.id)))
     JOIN LATERAL ( SELECT tbwatch_hidden.series_id,
            tbwatch_hidden.step,
            tbwatch_hidden.byte_offset,
            tbwatch_hidden.ordinal,
            tbwatch_hidden.wall_time,
            tbwatch_hidden.value,
            tbwatch_hidden.crc,
            tbwatch_hidden.file,
            tbwatch_hidden.stretch,
            tbwatch_hidden.labels_id
           FROM public.tbwatch_hidden
          WHERE ((tbwatch_hidden.series_id = series.id) AND (tbwatch_hidden.labels_id = labels.id))
         LIMIT NULLIF(series.id, series.id)) points ON (true))
UNION ALL
 SELECT runs.source,
    runs.name AS run,
    series.tag,
    points.step,
    points.wall_time,
    points.value,
    ( SELECT tbwatch_files.name
           FROM public.tbwatch_files
          WHERE ((tbwatch_files.run_id = runs.id) AND (tbwatch_files.number = points.file))) AS file,
    points.byte_offset,
    points.ordinal,
    ((points.crc)::bigint & '4294967295'::bigint) AS crc,
    (replace(replace(replace(replace(labels.json, '\\'::text, '\u005c'::text), '\u241b'::text, '\u241b\u241b'::text), '\u2400'::text, '\u241b\u2400'::text), '\u0000'::text, '\u2400'::text))::jsonb AS labels
   FROM ((((public.tbwatch_runs runs
     JOIN public.tbwatch_run_labels used ON ((used.run_id = runs.id)))
     JOIN public.tbwatch_labels labels ON ((labels.id = used.labels_id)))
     JOIN public.tbwatch_series series ON ((series.run_id = runs.id)))
     JOIN LATERAL ( SELECT tbwatch_curve.series_id,
            tbwatch_curve.step,
            tbwatch_curve.byte_offset,
            tbwatch_curve.ordinal,
            tbwatch_curve.wall_time,
            tbwatch_curve.value,
            tbwatch_curve.crc,
            tbwatch_curve.file,
            tbwatch_curve.stretch,
            tbwatch_curve.labels_id
           FROM public.tbwatch_curve
          WHERE ((tbwatch_curve.series_id = series.id) AND (tbwatch_curve.labels_id = labels.id))
         LIMIT NULLIF(series.id, series.id)) points ON (true));
ALTER TABLE public.tbwatch_labels ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.tbwatch_labels_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.tbwatch_meta (
    key text NOT NULL,
    value text NOT NULL
);
CREATE TABLE public.tbwatch_notices (
    number bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    happened double precision NOT NULL,
    json text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.tbwatch_outbox (
    recipient text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    item text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.tbwatch_pruned (
    id bigint NOT NULL,
    source text NOT NULL COLLATE pg_catalog."C",
    run text NOT NULL COLLATE pg_catalog."C",
    file text NOT NULL COLLATE pg_catalog."C",
    head bigint,
    known_offset bigint NOT NULL,
    known_crc bigint NOT NULL,
    last_offset bigint NOT NULL,
    last_wall_time double precision
);
ALTER TABLE public.tbwatch_pruned ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.tbwatch_pruned_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.tbwatch_recipients (
    recipient text NOT NULL COLLATE pg_catalog."C",
    since double precision NOT NULL,
    last_notice bigint NOT NULL,
    last_item bigint NOT NULL,
    sender text COLLATE pg_catalog."C",
    sends_until double precision
);
CREATE TABLE public.tbwatch_rollups (
    series_id bigint NOT NULL,
    last_step bigint NOT NULL,
    entries bytea NOT NULL
);
ALTER TABLE public.tbwatch_runs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.tbwatch_runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE public.tbwatch_series ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.tbwatch_series_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.tbwatch_watchers (
    id text NOT NULL COLLATE pg_catalog."C",
    writes bigint NOT NULL,
    revives_until bigint NOT NULL
);
INSERT INTO public.tbwatch_curve VALUES
	(405233592, 1, 40, 0, 1700000043, 10001, -1755229345, 0, 0, 692242529),
	(405233593, 0, 40, 0, 1700000049, '-0', -140393086, 0, 0, 692242529),
	(405233593, 1, 79, 0, 1700000050, 'NaN', -843809975, 0, 0, 692242529),
	(405233593, 2, 120, 0, 1700000051, 'Infinity', 1328850403, 0, 0, 692242529),
	(405233593, 3, 161, 0, 1700000052, '-Infinity', 2005848659, 0, 0, 692242529),
	(405233593, 4, 202, 0, 1700000053, 3, -506740995, 0, 0, 692242529),
	(405233595, 0, 40, 0, 1700000001, 10000, 457137568, 0, 0, 692242529),
	(405233595, 1, 80, 0, 1700000002, 10001, 743688973, 0, 0, 692242529),
	(405233595, 2, 122, 0, 1700000003, 10002, 760647592, 0, 0, 692242529),
	(405233595, 3, 164, 0, 1700000004, 10003, -1071603175, 0, 0, 692242529),
	(405233595, 4, 206, 0, 1700000005, 10004, 1591773633, 0, 0, 692242529),
	(405233595, 5, 289, 0, 1700000007, 10005, -1549531599, 0, 0, 692242529),
	(405233595, 6, 331, 0, 1700000008, 10006, 766686893, 0, 0, 692242529),
	(405233595, 7, 373, 0, 1700000009, 10007, -767547566, 0, 0, 692242529),
	(405233596, 4, 248, 0, 1700000006, 10004, -343850937, 0, 0, 692242529),
	(405233597, 0, 40, 0, 1700000022, 11000, 1734973440, 1, 0, 692242529),
	(405233597, 1, 80, 0, 1700000024, 11001, -1923583400, 1, 0, 692242529),
	(405233597, 2, 122, 0, 1700000026, 11002, -1833198510, 1, 0, 692242529),
	(405233597, 3, 164, 0, 1700000028, 11003, 850360249, 1, 0, 692242529),
	(405233597, 4, 206, 0, 1700000030, 11004, -897203666, 1, 0, 692242529),
	(405233597, 5, 248, 0, 1700000032, 11005, -58486310, 1, 0, 692242529),
	(405233598, 1, 40, 0, 1700000055, 10001, -1381484956, 0, 0, 692242529),
	(405233598, 2, 82, 0, 1700000056, 10002, 598640088, 0, 0, 692242529),
	(405233599, 7, 40, 0, 1700000045, 10007, 1691565462, 0, 0, 692242529),
	(405233599, 15, 82, 0, 1700000046, 10015, 375119034, 0, 0, 692242529),
	(405233599, 23, 124, 0, 1700000047, 10023, 892446010, 0, 0, 692242529),
	(405233592, 2, 40, 0, 1700000080, 10002, 706184854, 1, 0, 692242530),
	(405233595, 8, 40, 0, 1700000062, 11008, 304069825, 1, 0, 692242530),
	(405233595, 9, 82, 0, 1700000063, 11009, 1838223646, 1, 0, 692242530),
	(405233595, 10, 124, 0, 1700000064, 11010, 128931884, 1, 0, 692242530),
	(405233596, 9, 166, 0, 1700000065, 11009, 819992339, 1, 0, 692242530),
	(405233600, 1, 40, 0, 1700000087, 10001, 1506682429, 0, 0, 692242530),
	(405233600, 2, 82, 0, 1700000088, 10002, -540485951, 0, 0, 692242530),
	(405233600, 3, 292, 0, 1700000093, 20003, 190818414, 0, 1, 692242530),
	(405233600, 4, 334, 0, 1700000094, 20004, 455713417, 0, 1, 692242530),
	(405233601, 0, 419, 0, 1700000096, 10000, -315737885, 0, 0, 692242530),
	(405233597, 6, 290, 0, 1700000066, 10006, -165401495, 0, 0, 692242530),
	(405233597, 7, 332, 0, 1700000067, 10007, -1716084458, 0, 0, 692242530),
	(405233597, 8, 374, 0, 1700000068, 10008, 1875678659, 0, 0, 692242530),
	(405233597, 9, 416, 0, 1700000069, 'NaN', -817735714, 0, 0, 692242530),
	(405233598, 3, 40, 0, 1700000084, 10003, -1414011640, 1, 0, 692242530),
	(405233598, 4, 82, 0, 1700000085, 10004, 1266138736, 1, 0, 692242530),
	(405233599, 0, 40, 0, 1700000082, 11000, -1935859056, 1, 0, 692242530),
	(405233592, 3, 40, 0, 1700000102, 10003, -238385515, 2, 0, 692242531),
	(405233602, 9223372036854775807, 243, 0, 'NaN', '-0', 1356184098, 0, 0, 692242531),
	(405233594, 1, 40, 0, 1700000098, 30001, 1940100724, 2, 0, 692242531),
	(405233594, 2, 82, 0, 1700000099, 30002, -1372197923, 2, 0, 692242531),
	(405233594, 3, 124, 0, 1700000100, 30003, 324377807, 2, 0, 692242531);
INSERT INTO public.tbwatch_files VALUES
	(854406873, 0, 'events.out.tfevents.2000.host', 0, 0, 3574234667, 40, -1755229345, 'events.out.tfevents.000042000.host'),
	(854406874, 0, 'events.out.tfevents.2000.host', 0, 0, 1935323588, 40, -140393086, 'events.out.tfevents.000042000.host'),
	(854406875, 0, 'events.out.tfevents.2000.host', 0, 0, 1344000124, 40, 1540891058, 'events.out.tfevents.000042000.host'),
	(854406876, 0, 'events.out.tfevents.2000.host', 0, 0, 2643455468, 40, 457137568, 'events.out.tfevents.000042000.host'),
	(854406877, 0, 'events.out.tfevents.2000.host', 0, 0, 2844917195, 40, -1928582689, 'events.out.tfevents.000042000.host'),
	(854406877, 1, 'events.out.tfevents.3000.host', 0, 0, 196819379, 40, 1734973440, 'events.out.tfevents.000043000.host'),
	(854406878, 0, 'events.out.tfevents.2000.host-9', 0, 0, 1633912220, 40, -1381484956, 'events.out.tfevents.000042000.host-000019'),
	(854406879, 0, 'events.out.tfevents.2000.host', 0, 0, 4281580115, 40, 1691565462, 'events.out.tfevents.000042000.host'),
	(854406873, 1, 'events.out.tfevents.2000.host', 1, 0, 3983661643, 40, 706184854, 'events.out.tfevents.000042000.host'),
	(854406875, 1, 'events.out.tfevents.2000.host', 1, 1, 4148139523, 40, -648515634, 'events.out.tfevents.000042000.host'),
	(854406876, 1, 'events.out.tfevents.3000.host', 0, 1, 3296909067, 40, 304069825, 'events.out.tfevents.000043000.host'),
	(854406880, 0, 'events.out.tfevents.2000.host', 0, 0, 2346187788, 40, 1506682429, 'events.out.tfevents.000042000.host'),
	(854406878, 1, 'events.out.tfevents.2000.host-10', 0, 1, 1762447804, 40, -1414011640, 'events.out.tfevents.000042000.host-0000210'),
	(854406879, 1, 'events.out.tfevents.3000.host', 0, 0, 3930570531, 40, -1935859056, 'events.out.tfevents.000043000.host'),
	(854406873, 2, 'events.out.tfevents.2000.host', 2, 0, 635922956, 40, -238385515, 'events.out.tfevents.000042000.host'),
	(854406875, 2, 'events.out.tfevents.2000.host', 2, 1, 245431435, 40, 1940100724, 'events.out.tfevents.000042000.host');
INSERT INTO public.tbwatch_hidden VALUES
	(405233597, 0, 40, 0, 1700000020, 10000, -1928582689, 0, 0, 692242529),
	(405233597, 1, 80, 0, 1700000023, 10001, -568096709, 0, 0, 692242529),
	(405233597, 2, 122, 0, 1700000025, 10002, -378057027, 0, 0, 692242529),
	(405233597, 3, 164, 0, 1700000027, 10003, -1643392723, 0, 0, 692242529),
	(405233597, 4, 206, 0, 1700000029, 10004, 1095823521, 0, 0, 692242529),
	(405233597, 5, 248, 0, 1700000031, 10005, -969577647, 0, 0, 692242529),
	(405233594, 1, 40, 0, 1700000034, 10001, 1540891058, 0, 0, 692242529),
	(405233594, 2, 82, 0, 1700000035, 10002, 1557749015, 0, 0, 692242529),
	(405233594, 3, 124, 0, 1700000036, 10003, -811905914, 0, 0, 692242529),
	(405233594, 4, 166, 0, 1700000037, 10004, 794505950, 0, 0, 692242529),
	(405233594, 5, 208, 0, 1700000038, 10005, 1770114708, 0, 0, 692242529),
	(405233594, 6, 250, 0, 1700000039, 10006, 1753256497, 0, 0, 692242529),
	(405233594, 7, 292, 0, 1700000040, 10007, -1964658825, 0, 0, 692242529),
	(405233594, 8, 334, 0, 1700000041, 10008, -2075711668, 0, 0, 692242529),
	(405233595, 8, 415, 0, 1700000010, 10008, 1798472540, 0, 0, 692242529),
	(405233595, 9, 457, 0, 1700000011, 10009, 247486979, 0, 0, 692242529),
	(405233595, 10, 540, 0, 1700000013, 10010, 1312541906, 0, 0, 692242529),
	(405233595, 11, 582, 0, 1700000014, 10011, -2078198504, 0, 0, 692242529),
	(405233595, 12, 624, 0, 1700000015, 10012, -488550720, 0, 0, 692242529),
	(405233595, 13, 666, 0, 1700000016, 10013, -1744382415, 0, 0, 692242529),
	(405233595, 14, 708, 0, 1700000017, 10014, -1727817068, 0, 0, 692242529),
	(405233596, 9, 499, 0, 1700000012, 10009, -1962682692, 0, 0, 692242529),
	(405233596, 14, 750, 0, 1700000018, 10014, 1751079574, 0, 0, 692242529),
	(405233600, 3, 124, 0, 1700000089, 10003, 1012533022, 0, 0, 692242530),
	(405233600, 4, 166, 0, 1700000090, 10004, 2032555219, 0, 0, 692242530),
	(405233600, 5, 208, 0, 1700000091, 10005, 347375916, 0, 0, 692242530),
	(405233600, 6, 250, 0, 1700000092, 10006, -445568665, 0, 0, 692242530),
	(405233601, 0, 376, 0, 1700000095, 10000, -568474464, 0, 0, 692242530),
	(405233598, 3, 124, 0, 1700000057, 10003, -935569529, 0, 0, 692242529),
	(405233598, 4, 166, 0, 1700000058, 10004, 223347690, 0, 0, 692242529),
	(405233598, 5, 208, 0, 1700000059, 10005, 1893915029, 0, 0, 692242529),
	(405233598, 6, 250, 0, 1700000060, 10006, -1593624258, 0, 0, 692242529),
	(405233594, 1, 40, 0, 1700000071, 20001, -648515634, 1, 0, 692242530),
	(405233594, 2, 82, 0, 1700000072, 20002, 130983134, 1, 0, 692242530),
	(405233594, 3, 124, 0, 1700000073, 20003, -797320798, 1, 0, 692242530),
	(405233594, 4, 166, 0, 1700000074, 20004, -535834683, 1, 0, 692242530),
	(405233594, 5, 208, 0, 1700000075, 20005, 397712121, 1, 0, 692242530),
	(405233594, 6, 250, 0, 1700000076, 20006, 1057089886, 1, 0, 692242530),
	(405233594, 7, 292, 0, 1700000077, 20007, 2001114402, 1, 0, 692242530),
	(405233594, 8, 334, 0, 1700000078, 20008, 73743803, 1, 0, 692242530);
INSERT INTO public.tbwatch_hparams VALUES
	(854406876, 640793929356, 5, '{"amp":true,"layers":3,"lr":0.001,"note":null,"optimizer/name":"sgd"}');
INSERT INTO public.tbwatch_incidents VALUES
	(854406877, 'nonfinite', 9, 'loss', 'loss became NaN at step 9.', 1700000069, 0);
INSERT INTO public.tbwatch_labels OVERRIDING SYSTEM VALUE VALUES
	(692242529, '{"part":"0"}'),
	(692242530, '{"part":"1"}'),
	(692242531, '{"part":"2"}');
INSERT INTO public.tbwatch_meta VALUES
	('kind', 'scalars'),
	('version', '4'),
	('id', '314f9ae223054212926318dcbe8851ec');
INSERT INTO public.tbwatch_reporters VALUES
	('c29f6c9aa5d640799d5b7a818bd73f43', 1800, 1798726824.926614, 0, 0);
INSERT INTO public.tbwatch_run_labels VALUES
	(854406873, 692242529),
	(854406874, 692242529),
	(854406875, 692242529),
	(854406876, 692242529),
	(854406877, 692242529),
	(854406878, 692242529),
	(854406879, 692242529),
	(854406873, 692242530),
	(854406875, 692242530),
	(854406876, 692242530),
	(854406880, 692242530),
	(854406877, 692242530),
	(854406878, 692242530),
	(854406879, 692242530),
	(854406873, 692242531),
	(854406874, 692242531),
	(854406875, 692242531);
INSERT INTO public.tbwatch_runs OVERRIDING SYSTEM VALUE VALUES
	(854406877, 'sample', 'two ranks', 692242530, 1700002000, 9),
	(854406876, 'sample', 'resumed', 692242530, 1700002000, 10),
	(854406879, 'sample', 'validated later', 692242530, 1700002000, 23),
	(854406880, 'sample', 'rolled back', 692242530, 1700002000, 4),
	(854406878, 'sample', 'unpadded', 692242530, 1700002000, 4),
	(854406874, 'sample', 'odd/🙂', 692242531, 1700003000, 9223372036854775807),
	(854406875, 'sample', 'replaced', 692242531, 1700003000, 3),
	(854406873, 'sample', 'appends replace', 692242531, 1700003000, 3);
INSERT INTO public.tbwatch_series OVERRIDING SYSTEM VALUE VALUES
	(405233593, 854406874, 'a␀b', 5, 0, 5, 4, NULL, 0, 0, 0, 4, 1700000053, 3, 3, '-Infinity', 'Infinity'),
	(405233595, 854406876, 'loss', 19, 7, 11, 10, 14, 1, 0, 1, 10, 1700000064, 11010, 11010, 10000, 11010),
	(405233596, 854406876, 'val', 5, 2, 2, 9, 14, 1, 0, 1, 9, 1700000065, 11009, 11009, 10004, 11009),
	(405233600, 854406880, 'loss', 9, 4, 4, 4, 6, 0, 1, 0, 4, 1700000094, 20004, 20004, 10001, 20004),
	(405233601, 854406880, 'no step', 3, 1, 1, 0, NULL, 0, 0, 0, 0, 1700000096, 10000, 10000, 10000, 10000),
	(405233597, 854406877, 'loss', 18, 6, 10, 9, 5, 0, 0, 0, 9, 1700000069, 'NaN', 'NaN', 10006, 11005),
	(405233598, 854406878, 'loss', 9, 4, 4, 4, 6, 1, 0, 1, 4, 1700000085, 10004, 10004, 10001, 10004),
	(405233599, 854406879, 'loss', 5, 0, 4, 23, 23, 1, 0, 0, 23, 1700000047, 10023, 10023, 10007, 11000),
	(405233592, 854406873, 'loss', 5, 0, 3, 3, 2, 2, 0, 2, 3, 1700000102, 10003, 10003, 10001, 10003),
	(405233602, 854406874, 'a␛␀b', 1, 0, 1, 9223372036854775807, NULL, 0, 0, 0, 9223372036854775807, 'NaN', '-0', '-0', '-0', '-0'),
	(405233594, 854406875, 'loss', 21, 16, 3, 3, 8, 2, 0, 2, 3, 1700000100, 30003, 30003, 30001, 30003);
INSERT INTO public.tbwatch_shown VALUES
	(854406876, 'c29f6c9aa5d640799d5b7a818bd73f43', 'c29f6c9aa5d640799d5b7a818bd73f43', NULL),
	(854406880, 'c29f6c9aa5d640799d5b7a818bd73f43', 'c29f6c9aa5d640799d5b7a818bd73f43', NULL),
	(854406877, 'c29f6c9aa5d640799d5b7a818bd73f43', 'c29f6c9aa5d640799d5b7a818bd73f43', NULL),
	(854406878, 'c29f6c9aa5d640799d5b7a818bd73f43', 'c29f6c9aa5d640799d5b7a818bd73f43', NULL),
	(854406879, 'c29f6c9aa5d640799d5b7a818bd73f43', 'c29f6c9aa5d640799d5b7a818bd73f43', NULL),
	(854406873, 'c29f6c9aa5d640799d5b7a818bd73f43', 'c29f6c9aa5d640799d5b7a818bd73f43', NULL),
	(854406874, 'c29f6c9aa5d640799d5b7a818bd73f43', 'c29f6c9aa5d640799d5b7a818bd73f43', NULL),
	(854406875, 'c29f6c9aa5d640799d5b7a818bd73f43', 'c29f6c9aa5d640799d5b7a818bd73f43', NULL);
INSERT INTO public.tbwatch_stretches VALUES
	(405233592, 0, 0, 1700000043, 40, 0, 1700000043, 40, 0, 1, 1, NULL, 1, 0, NULL, 1),
	(405233593, 0, 0, 1700000049, 40, 0, 1700000053, 202, 0, 0, 4, 1, 5, 0, NULL, 4),
	(405233597, 1, 0, 1700000022, 40, 0, 1700000032, 248, 0, 0, 5, 1, 6, 0, NULL, 5),
	(405233599, 0, 0, 1700000045, 40, 0, 1700000047, 124, 0, 7, 23, 15, 3, 0, NULL, 23),
	(405233592, 1, 0, 1700000080, 40, 0, 1700000080, 40, 0, 2, 2, NULL, 1, 0, 1, 2),
	(405233594, 0, 0, 1700000034, 40, 0, 1700000041, 334, 0, 1, 8, 2, 8, 0, NULL, NULL),
	(405233595, 0, 0, 1700000001, 40, 0, 1700000017, 708, 0, 0, 14, 1, 15, 0, NULL, 7),
	(405233595, 1, 0, 1700000062, 40, 0, 1700000064, 124, 0, 8, 10, 9, 3, 0, 14, 10),
	(405233596, 0, 0, 1700000006, 248, 0, 1700000018, 750, 0, 4, 14, 9, 3, 0, NULL, 8),
	(405233596, 1, 0, 1700000065, 166, 0, 1700000065, 166, 0, 9, 9, NULL, 1, 0, 14, 9),
	(405233600, 0, 0, 1700000087, 40, 0, 1700000092, 250, 0, 1, 6, 2, 6, 0, NULL, 2),
	(405233600, 0, 1, 1700000093, 292, 0, 1700000094, 334, 0, 3, 4, 4, 2, 1, NULL, 4),
	(405233601, 0, 0, 1700000095, 376, 0, 1700000096, 419, 0, 0, 0, NULL, 2, 0, NULL, 0),
	(405233597, 0, 0, 1700000020, 40, 0, 1700000069, 416, 0, 0, 9, 1, 10, 0, NULL, 9),
	(405233598, 0, 0, 1700000055, 40, 0, 1700000060, 250, 0, 1, 6, 2, 6, 0, NULL, 2),
	(405233598, 1, 0, 1700000084, 40, 0, 1700000085, 82, 0, 3, 4, 4, 2, 0, 6, 4),
	(405233599, 1, 0, 1700000082, 40, 0, 1700000082, 40, 0, 0, 0, NULL, 1, 0, 23, 0),
	(405233592, 2, 0, 1700000102, 40, 0, 1700000102, 40, 0, 3, 3, NULL, 1, 0, 2, 3),
	(405233602, 0, 0, 'NaN', 243, 0, 'NaN', 243, 0, 9223372036854775807, 9223372036854775807, NULL, 1, 0, NULL, 9223372036854775807),
	(405233594, 1, 0, 1700000071, 40, 0, 1700000078, 334, 0, 1, 8, 2, 8, 0, 8, NULL),
	(405233594, 2, 0, 1700000098, 40, 0, 1700000100, 124, 0, 1, 3, 2, 3, 0, 8, 3);
INSERT INTO public.tbwatch_verdicts VALUES
	(854406876, 'c29f6c9aa5d640799d5b7a818bd73f43', 2, 'silent', 'It has written nothing for over 30 minutes.', 'host', 10, '{"source":"sample","run":"resumed","labels":{"part":"1"},"state":"silent","reason":"It has written nothing for over 30 minutes.","evidence":1,"step":10,"last_write":1700000065.0,"host":"host","start":"events.out.tfevents.3000.host","is_news":false,"incidents":[]}'),
	(854406880, 'c29f6c9aa5d640799d5b7a818bd73f43', 1, 'silent', 'It has written nothing for over 30 minutes.', 'host', 4, '{"source":"sample","run":"rolled back","labels":{"part":"1"},"state":"silent","reason":"It has written nothing for over 30 minutes.","evidence":1,"step":4,"last_write":1700000096.0,"host":"host","start":"events.out.tfevents.2000.host","is_news":false,"incidents":[]}'),
	(854406877, 'c29f6c9aa5d640799d5b7a818bd73f43', 2, 'silent', 'It has written nothing for over 30 minutes.', 'host', 9, '{"source":"sample","run":"two ranks","labels":{"part":"1"},"state":"silent","reason":"It has written nothing for over 30 minutes.","evidence":1,"step":9,"last_write":1700000069.0,"host":"host","start":"events.out.tfevents.3000.host","is_news":false,"incidents":[{"kind":"nonfinite","tag":"loss","step":9,"message":"loss became NaN at step 9.","wall_time":1700000069.0,"is_news":false}]}'),
	(854406878, 'c29f6c9aa5d640799d5b7a818bd73f43', 2, 'silent', 'It has written nothing for over 30 minutes.', 'host-10', 4, '{"source":"sample","run":"unpadded","labels":{"part":"1"},"state":"silent","reason":"It has written nothing for over 30 minutes.","evidence":1,"step":4,"last_write":1700000085.0,"host":"host-10","start":"events.out.tfevents.2000.host-10","is_news":false,"incidents":[]}'),
	(854406879, 'c29f6c9aa5d640799d5b7a818bd73f43', 2, 'silent', 'It has written nothing for over 30 minutes.', 'host', 23, '{"source":"sample","run":"validated later","labels":{"part":"1"},"state":"silent","reason":"It has written nothing for over 30 minutes.","evidence":1,"step":23,"last_write":1700000082.0,"host":"host","start":"events.out.tfevents.3000.host","is_news":false,"incidents":[]}'),
	(854406873, 'c29f6c9aa5d640799d5b7a818bd73f43', 3, 'silent', 'It has written nothing for over 30 minutes.', 'host', 3, '{"source":"sample","run":"appends replace","labels":{"part":"2"},"state":"silent","reason":"It has written nothing for over 30 minutes.","evidence":1,"step":3,"last_write":1700000102.0,"host":"host","start":"events.out.tfevents.2000.host","is_news":false,"incidents":[]}'),
	(854406874, 'c29f6c9aa5d640799d5b7a818bd73f43', 2, 'silent', 'It has written nothing for over 30 minutes.', 'host', 9223372036854775807, '{"source":"sample","run":"odd/\ud83d\ude42","labels":{"part":"2"},"state":"silent","reason":"It has written nothing for over 30 minutes.","evidence":1,"step":9223372036854775807,"last_write":1700000053.0,"host":"host","start":"events.out.tfevents.2000.host","is_news":false,"incidents":[]}'),
	(854406875, 'c29f6c9aa5d640799d5b7a818bd73f43', 2, 'silent', 'It has written nothing for over 30 minutes.', 'host', 3, '{"source":"sample","run":"replaced","labels":{"part":"2"},"state":"silent","reason":"It has written nothing for over 30 minutes.","evidence":1,"step":3,"last_write":1700000100.0,"host":"host","start":"events.out.tfevents.2000.host","is_news":false,"incidents":[]}');
INSERT INTO public.tbwatch_watchers VALUES
	('c29f6c9aa5d640799d5b7a818bd73f43', 7, 0);
SELECT pg_catalog.setval('public.tbwatch_labels_id_seq', 692242531, true);
SELECT pg_catalog.setval('public.tbwatch_pruned_id_seq', 1, false);
SELECT pg_catalog.setval('public.tbwatch_runs_id_seq', 854406880, true);
SELECT pg_catalog.setval('public.tbwatch_series_id_seq', 405233602, true);
ALTER TABLE ONLY public.tbwatch_curve
    ADD CONSTRAINT tbwatch_curve_pkey PRIMARY KEY (series_id, step);
ALTER TABLE ONLY public.tbwatch_files
    ADD CONSTRAINT tbwatch_files_pkey PRIMARY KEY (run_id, number);
ALTER TABLE ONLY public.tbwatch_folders
    ADD CONSTRAINT tbwatch_folders_pkey PRIMARY KEY (run_id, nth);
ALTER TABLE ONLY public.tbwatch_hidden
    ADD CONSTRAINT tbwatch_hidden_pkey PRIMARY KEY (series_id, file, stretch, step, byte_offset, ordinal, crc);
ALTER TABLE ONLY public.tbwatch_hparams
    ADD CONSTRAINT tbwatch_hparams_pkey PRIMARY KEY (run_id);
ALTER TABLE ONLY public.tbwatch_inbox
    ADD CONSTRAINT tbwatch_inbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tbwatch_incidents
    ADD CONSTRAINT tbwatch_incidents_pkey PRIMARY KEY (run_id, kind, step);
ALTER TABLE ONLY public.tbwatch_labels
    ADD CONSTRAINT tbwatch_labels_json_excl EXCLUDE USING hash (json WITH =);
ALTER TABLE ONLY public.tbwatch_labels
    ADD CONSTRAINT tbwatch_labels_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tbwatch_meta
    ADD CONSTRAINT tbwatch_meta_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.tbwatch_notices
    ADD CONSTRAINT tbwatch_notices_id_key UNIQUE (id);
ALTER TABLE ONLY public.tbwatch_notices
    ADD CONSTRAINT tbwatch_notices_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.tbwatch_outbox
    ADD CONSTRAINT tbwatch_outbox_pkey PRIMARY KEY (recipient, number);
ALTER TABLE ONLY public.tbwatch_pruned
    ADD CONSTRAINT tbwatch_pruned_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tbwatch_recipients
    ADD CONSTRAINT tbwatch_recipients_pkey PRIMARY KEY (recipient);
ALTER TABLE ONLY public.tbwatch_reporters
    ADD CONSTRAINT tbwatch_reporters_pkey PRIMARY KEY (watcher);
ALTER TABLE ONLY public.tbwatch_rollups
    ADD CONSTRAINT tbwatch_rollups_pkey PRIMARY KEY (series_id, last_step);
ALTER TABLE ONLY public.tbwatch_run_labels
    ADD CONSTRAINT tbwatch_run_labels_pkey PRIMARY KEY (run_id, labels_id);
ALTER TABLE ONLY public.tbwatch_runs
    ADD CONSTRAINT tbwatch_runs_array_excl EXCLUDE USING hash ((ARRAY[source, name]) WITH =);
ALTER TABLE ONLY public.tbwatch_runs
    ADD CONSTRAINT tbwatch_runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tbwatch_series
    ADD CONSTRAINT tbwatch_series_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tbwatch_shown
    ADD CONSTRAINT tbwatch_shown_pkey PRIMARY KEY (run_id);
ALTER TABLE ONLY public.tbwatch_stretches
    ADD CONSTRAINT tbwatch_stretches_pkey PRIMARY KEY (series_id, file, stretch);
ALTER TABLE ONLY public.tbwatch_verdicts
    ADD CONSTRAINT tbwatch_verdicts_pkey PRIMARY KEY (run_id, watcher);
ALTER TABLE ONLY public.tbwatch_waiting
    ADD CONSTRAINT tbwatch_waiting_pkey PRIMARY KEY (series_id);
ALTER TABLE ONLY public.tbwatch_watchers
    ADD CONSTRAINT tbwatch_watchers_pkey PRIMARY KEY (id);
CREATE INDEX tbwatch_files_by_name ON public.tbwatch_files USING hash (name);
CREATE INDEX tbwatch_folders_by_name ON public.tbwatch_folders USING hash (folder);
CREATE INDEX tbwatch_pruned_by_run ON public.tbwatch_pruned USING hash (run);
CREATE INDEX tbwatch_reporters_awaited ON public.tbwatch_reporters USING btree (valid_until) WHERE (is_gone = 0);
CREATE INDEX tbwatch_runs_name_idx ON public.tbwatch_runs USING hash (name);
CREATE INDEX tbwatch_series_by_run ON public.tbwatch_series USING btree (run_id);
CREATE INDEX tbwatch_series_by_tag ON public.tbwatch_series USING hash (tag);
CREATE INDEX tbwatch_stretches_by_top ON public.tbwatch_stretches USING btree (series_id, top);
CREATE INDEX tbwatch_verdicts_running ON public.tbwatch_verdicts USING btree (watcher) WHERE (state = 'running'::text);
