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
    known_crc bigint NOT NULL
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
    last_write double precision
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
    latest_value double precision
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
CREATE TABLE public.tbwatch_waiting (
    series_id bigint NOT NULL,
    newest bigint NOT NULL
);
CREATE TABLE public.tbwatch_watchers (
    id text NOT NULL COLLATE pg_catalog."C",
    writes bigint NOT NULL,
    revives_until bigint NOT NULL
);
INSERT INTO public.tbwatch_curve VALUES
	(487202814, 1, 40, 0, 1700000043, 10001, -1755229345, 0, 0, 100073404),
	(487202815, 0, 40, 0, 1700000049, '-0', -140393086, 0, 0, 100073404),
	(487202815, 1, 79, 0, 1700000050, 'NaN', -843809975, 0, 0, 100073404),
	(487202815, 2, 120, 0, 1700000051, 'Infinity', 1328850403, 0, 0, 100073404),
	(487202815, 3, 161, 0, 1700000052, '-Infinity', 2005848659, 0, 0, 100073404),
	(487202815, 4, 202, 0, 1700000053, 3, -506740995, 0, 0, 100073404),
	(487202817, 0, 40, 0, 1700000001, 10000, 457137568, 0, 0, 100073404),
	(487202817, 1, 80, 0, 1700000002, 10001, 743688973, 0, 0, 100073404),
	(487202817, 2, 122, 0, 1700000003, 10002, 760647592, 0, 0, 100073404),
	(487202817, 3, 164, 0, 1700000004, 10003, -1071603175, 0, 0, 100073404),
	(487202817, 4, 206, 0, 1700000005, 10004, 1591773633, 0, 0, 100073404),
	(487202817, 5, 289, 0, 1700000007, 10005, -1549531599, 0, 0, 100073404),
	(487202817, 6, 331, 0, 1700000008, 10006, 766686893, 0, 0, 100073404),
	(487202817, 7, 373, 0, 1700000009, 10007, -767547566, 0, 0, 100073404),
	(487202818, 4, 248, 0, 1700000006, 10004, -343850937, 0, 0, 100073404),
	(487202819, 0, 40, 0, 1700000022, 11000, 1734973440, 1, 0, 100073404),
	(487202819, 1, 80, 0, 1700000024, 11001, -1923583400, 1, 0, 100073404),
	(487202819, 2, 122, 0, 1700000026, 11002, -1833198510, 1, 0, 100073404),
	(487202819, 3, 164, 0, 1700000028, 11003, 850360249, 1, 0, 100073404),
	(487202819, 4, 206, 0, 1700000030, 11004, -897203666, 1, 0, 100073404),
	(487202819, 5, 248, 0, 1700000032, 11005, -58486310, 1, 0, 100073404),
	(487202820, 1, 40, 0, 1700000055, 10001, -1381484956, 0, 0, 100073404),
	(487202820, 2, 82, 0, 1700000056, 10002, 598640088, 0, 0, 100073404),
	(487202821, 7, 40, 0, 1700000045, 10007, 1691565462, 0, 0, 100073404),
	(487202821, 15, 82, 0, 1700000046, 10015, 375119034, 0, 0, 100073404),
	(487202821, 23, 124, 0, 1700000047, 10023, 892446010, 0, 0, 100073404),
	(487202814, 2, 40, 0, 1700000080, 10002, 706184854, 1, 0, 100073405),
	(487202817, 8, 40, 0, 1700000062, 11008, 304069825, 1, 0, 100073405),
	(487202817, 9, 82, 0, 1700000063, 11009, 1838223646, 1, 0, 100073405),
	(487202817, 10, 124, 0, 1700000064, 11010, 128931884, 1, 0, 100073405),
	(487202818, 9, 166, 0, 1700000065, 11009, 819992339, 1, 0, 100073405),
	(487202822, 1, 40, 0, 1700000087, 10001, 1506682429, 0, 0, 100073405),
	(487202822, 2, 82, 0, 1700000088, 10002, -540485951, 0, 0, 100073405),
	(487202822, 3, 292, 0, 1700000093, 20003, 190818414, 0, 1, 100073405),
	(487202822, 4, 334, 0, 1700000094, 20004, 455713417, 0, 1, 100073405),
	(487202823, 0, 419, 0, 1700000096, 10000, -315737885, 0, 0, 100073405),
	(487202819, 6, 290, 0, 1700000066, 10006, -165401495, 0, 0, 100073405),
	(487202819, 7, 332, 0, 1700000067, 10007, -1716084458, 0, 0, 100073405),
	(487202819, 8, 374, 0, 1700000068, 10008, 1875678659, 0, 0, 100073405),
	(487202819, 9, 416, 0, 1700000069, 'NaN', -817735714, 0, 0, 100073405),
	(487202820, 3, 40, 0, 1700000084, 10003, -1414011640, 1, 0, 100073405),
	(487202820, 4, 82, 0, 1700000085, 10004, 1266138736, 1, 0, 100073405),
	(487202821, 0, 40, 0, 1700000082, 11000, -1935859056, 1, 0, 100073405),
	(487202814, 3, 40, 0, 1700000102, 10003, -238385515, 2, 0, 100073406),
	(487202824, 9223372036854775807, 243, 0, 'NaN', '-0', 1356184098, 0, 0, 100073406),
	(487202816, 1, 40, 0, 1700000098, 30001, 1940100724, 2, 0, 100073406),
	(487202816, 2, 82, 0, 1700000099, 30002, -1372197923, 2, 0, 100073406),
	(487202816, 3, 124, 0, 1700000100, 30003, 324377807, 2, 0, 100073406);
INSERT INTO public.tbwatch_files VALUES
	(799776851, 0, 'events.out.tfevents.2000.host', 0, 0, 3574234667, 40, -1755229345),
	(799776852, 0, 'events.out.tfevents.2000.host', 0, 0, 1935323588, 40, -140393086),
	(799776853, 0, 'events.out.tfevents.2000.host', 0, 0, 1344000124, 40, 1540891058),
	(799776854, 0, 'events.out.tfevents.2000.host', 0, 0, 2643455468, 40, 457137568),
	(799776855, 0, 'events.out.tfevents.2000.host', 0, 0, 2844917195, 40, -1928582689),
	(799776855, 1, 'events.out.tfevents.3000.host', 0, 0, 196819379, 40, 1734973440),
	(799776856, 0, 'events.out.tfevents.2000.host-9', 0, 0, 1633912220, 40, -1381484956),
	(799776857, 0, 'events.out.tfevents.2000.host', 0, 0, 4281580115, 40, 1691565462),
	(799776851, 1, 'events.out.tfevents.2000.host', 1, 0, 3983661643, 40, 706184854),
	(799776853, 1, 'events.out.tfevents.2000.host', 1, 1, 4148139523, 40, -648515634),
	(799776854, 1, 'events.out.tfevents.3000.host', 0, 1, 3296909067, 40, 304069825),
	(799776858, 0, 'events.out.tfevents.2000.host', 0, 0, 2346187788, 40, 1506682429),
	(799776856, 1, 'events.out.tfevents.2000.host-10', 0, 1, 1762447804, 40, -1414011640),
	(799776857, 1, 'events.out.tfevents.3000.host', 0, 0, 3930570531, 40, -1935859056),
	(799776851, 2, 'events.out.tfevents.2000.host', 2, 0, 635922956, 40, -238385515),
	(799776853, 2, 'events.out.tfevents.2000.host', 2, 1, 245431435, 40, 1940100724);
INSERT INTO public.tbwatch_hidden VALUES
	(487202819, 0, 40, 0, 1700000020, 10000, -1928582689, 0, 0, 100073404),
	(487202819, 1, 80, 0, 1700000023, 10001, -568096709, 0, 0, 100073404),
	(487202819, 2, 122, 0, 1700000025, 10002, -378057027, 0, 0, 100073404),
	(487202819, 3, 164, 0, 1700000027, 10003, -1643392723, 0, 0, 100073404),
	(487202819, 4, 206, 0, 1700000029, 10004, 1095823521, 0, 0, 100073404),
	(487202819, 5, 248, 0, 1700000031, 10005, -969577647, 0, 0, 100073404),
	(487202816, 1, 40, 0, 1700000034, 10001, 1540891058, 0, 0, 100073404),
	(487202816, 2, 82, 0, 1700000035, 10002, 1557749015, 0, 0, 100073404),
	(487202816, 3, 124, 0, 1700000036, 10003, -811905914, 0, 0, 100073404),
	(487202816, 4, 166, 0, 1700000037, 10004, 794505950, 0, 0, 100073404),
	(487202816, 5, 208, 0, 1700000038, 10005, 1770114708, 0, 0, 100073404),
	(487202816, 6, 250, 0, 1700000039, 10006, 1753256497, 0, 0, 100073404),
	(487202816, 7, 292, 0, 1700000040, 10007, -1964658825, 0, 0, 100073404),
	(487202816, 8, 334, 0, 1700000041, 10008, -2075711668, 0, 0, 100073404),
	(487202817, 8, 415, 0, 1700000010, 10008, 1798472540, 0, 0, 100073404),
	(487202817, 9, 457, 0, 1700000011, 10009, 247486979, 0, 0, 100073404),
	(487202817, 10, 540, 0, 1700000013, 10010, 1312541906, 0, 0, 100073404),
	(487202817, 11, 582, 0, 1700000014, 10011, -2078198504, 0, 0, 100073404),
	(487202817, 12, 624, 0, 1700000015, 10012, -488550720, 0, 0, 100073404),
	(487202817, 13, 666, 0, 1700000016, 10013, -1744382415, 0, 0, 100073404),
	(487202817, 14, 708, 0, 1700000017, 10014, -1727817068, 0, 0, 100073404),
	(487202818, 9, 499, 0, 1700000012, 10009, -1962682692, 0, 0, 100073404),
	(487202818, 14, 750, 0, 1700000018, 10014, 1751079574, 0, 0, 100073404),
	(487202822, 3, 124, 0, 1700000089, 10003, 1012533022, 0, 0, 100073405),
	(487202822, 4, 166, 0, 1700000090, 10004, 2032555219, 0, 0, 100073405),
	(487202822, 5, 208, 0, 1700000091, 10005, 347375916, 0, 0, 100073405),
	(487202822, 6, 250, 0, 1700000092, 10006, -445568665, 0, 0, 100073405),
	(487202823, 0, 376, 0, 1700000095, 10000, -568474464, 0, 0, 100073405),
	(487202820, 3, 124, 0, 1700000057, 10003, -935569529, 0, 0, 100073404),
	(487202820, 4, 166, 0, 1700000058, 10004, 223347690, 0, 0, 100073404),
	(487202820, 5, 208, 0, 1700000059, 10005, 1893915029, 0, 0, 100073404),
	(487202820, 6, 250, 0, 1700000060, 10006, -1593624258, 0, 0, 100073404),
	(487202816, 1, 40, 0, 1700000071, 20001, -648515634, 1, 0, 100073405),
	(487202816, 2, 82, 0, 1700000072, 20002, 130983134, 1, 0, 100073405),
	(487202816, 3, 124, 0, 1700000073, 20003, -797320798, 1, 0, 100073405),
	(487202816, 4, 166, 0, 1700000074, 20004, -535834683, 1, 0, 100073405),
	(487202816, 5, 208, 0, 1700000075, 20005, 397712121, 1, 0, 100073405),
	(487202816, 6, 250, 0, 1700000076, 20006, 1057089886, 1, 0, 100073405),
	(487202816, 7, 292, 0, 1700000077, 20007, 2001114402, 1, 0, 100073405),
	(487202816, 8, 334, 0, 1700000078, 20008, 73743803, 1, 0, 100073405);
INSERT INTO public.tbwatch_labels OVERRIDING SYSTEM VALUE VALUES
	(100073404, '{"part":"0"}'),
	(100073405, '{"part":"1"}'),
	(100073406, '{"part":"2"}');
INSERT INTO public.tbwatch_meta VALUES
	('kind', 'scalars'),
	('version', '2'),
	('id', '964cc29529a547c188e20a07e2e10f2f');
INSERT INTO public.tbwatch_run_labels VALUES
	(799776851, 100073404),
	(799776852, 100073404),
	(799776853, 100073404),
	(799776854, 100073404),
	(799776855, 100073404),
	(799776856, 100073404),
	(799776857, 100073404),
	(799776851, 100073405),
	(799776853, 100073405),
	(799776854, 100073405),
	(799776858, 100073405),
	(799776855, 100073405),
	(799776856, 100073405),
	(799776857, 100073405),
	(799776851, 100073406),
	(799776852, 100073406),
	(799776853, 100073406);
INSERT INTO public.tbwatch_runs OVERRIDING SYSTEM VALUE VALUES
	(799776854, 'sample', 'resumed', 100073405, 1700002000),
	(799776858, 'sample', 'rolled back', 100073405, 1700002000),
	(799776855, 'sample', 'two ranks', 100073405, 1700002000),
	(799776856, 'sample', 'unpadded', 100073405, 1700002000),
	(799776857, 'sample', 'validated later', 100073405, 1700002000),
	(799776851, 'sample', 'appends replace', 100073406, 1700003000),
	(799776852, 'sample', 'odd/🙂', 100073406, 1700003000),
	(799776853, 'sample', 'replaced', 100073406, 1700003000);
INSERT INTO public.tbwatch_series OVERRIDING SYSTEM VALUE VALUES
	(487202815, 799776852, 'a␀b', 5, 0, 5, 4, NULL, 0, 0, 0, 4, 1700000053, 3),
	(487202817, 799776854, 'loss', 19, 7, 11, 10, 14, 1, 0, 1, 10, 1700000064, 11010),
	(487202818, 799776854, 'val', 5, 2, 2, 9, 14, 1, 0, 1, 9, 1700000065, 11009),
	(487202822, 799776858, 'loss', 9, 4, 4, 4, 6, 0, 1, 0, 4, 1700000094, 20004),
	(487202823, 799776858, 'no step', 3, 1, 1, 0, NULL, 0, 0, 0, 0, 1700000096, 10000),
	(487202819, 799776855, 'loss', 18, 6, 10, 9, 5, 0, 0, 0, 9, 1700000069, 'NaN'),
	(487202820, 799776856, 'loss', 9, 4, 4, 4, 6, 1, 0, 1, 4, 1700000085, 10004),
	(487202821, 799776857, 'loss', 5, 0, 4, 23, 23, 1, 0, 0, 23, 1700000047, 10023),
	(487202814, 799776851, 'loss', 5, 0, 3, 3, 2, 2, 0, 2, 3, 1700000102, 10003),
	(487202824, 799776852, 'a␛␀b', 1, 0, 1, 9223372036854775807, NULL, 0, 0, 0, 9223372036854775807, 'NaN', '-0'),
	(487202816, 799776853, 'loss', 21, 16, 3, 3, 8, 2, 0, 2, 3, 1700000100, 30003);
INSERT INTO public.tbwatch_stretches VALUES
	(487202814, 0, 0, 1700000043, 40, 0, 1700000043, 40, 0, 1, 1, NULL, 1, 0, NULL, 1),
	(487202815, 0, 0, 1700000049, 40, 0, 1700000053, 202, 0, 0, 4, 1, 5, 0, NULL, 4),
	(487202819, 1, 0, 1700000022, 40, 0, 1700000032, 248, 0, 0, 5, 1, 6, 0, NULL, 5),
	(487202821, 0, 0, 1700000045, 40, 0, 1700000047, 124, 0, 7, 23, 15, 3, 0, NULL, 23),
	(487202814, 1, 0, 1700000080, 40, 0, 1700000080, 40, 0, 2, 2, NULL, 1, 0, 1, 2),
	(487202816, 0, 0, 1700000034, 40, 0, 1700000041, 334, 0, 1, 8, 2, 8, 0, NULL, NULL),
	(487202817, 0, 0, 1700000001, 40, 0, 1700000017, 708, 0, 0, 14, 1, 15, 0, NULL, 7),
	(487202817, 1, 0, 1700000062, 40, 0, 1700000064, 124, 0, 8, 10, 9, 3, 0, 14, 10),
	(487202818, 0, 0, 1700000006, 248, 0, 1700000018, 750, 0, 4, 14, 9, 3, 0, NULL, 8),
	(487202818, 1, 0, 1700000065, 166, 0, 1700000065, 166, 0, 9, 9, NULL, 1, 0, 14, 9),
	(487202822, 0, 0, 1700000087, 40, 0, 1700000092, 250, 0, 1, 6, 2, 6, 0, NULL, 2),
	(487202822, 0, 1, 1700000093, 292, 0, 1700000094, 334, 0, 3, 4, 4, 2, 1, NULL, 4),
	(487202823, 0, 0, 1700000095, 376, 0, 1700000096, 419, 0, 0, 0, NULL, 2, 0, NULL, 0),
	(487202819, 0, 0, 1700000020, 40, 0, 1700000069, 416, 0, 0, 9, 1, 10, 0, NULL, 9),
	(487202820, 0, 0, 1700000055, 40, 0, 1700000060, 250, 0, 1, 6, 2, 6, 0, NULL, 2),
	(487202820, 1, 0, 1700000084, 40, 0, 1700000085, 82, 0, 3, 4, 4, 2, 0, 6, 4),
	(487202821, 1, 0, 1700000082, 40, 0, 1700000082, 40, 0, 0, 0, NULL, 1, 0, 23, 0),
	(487202814, 2, 0, 1700000102, 40, 0, 1700000102, 40, 0, 3, 3, NULL, 1, 0, 2, 3),
	(487202824, 0, 0, 'NaN', 243, 0, 'NaN', 243, 0, 9223372036854775807, 9223372036854775807, NULL, 1, 0, NULL, 9223372036854775807),
	(487202816, 1, 0, 1700000071, 40, 0, 1700000078, 334, 0, 1, 8, 2, 8, 0, 8, NULL),
	(487202816, 2, 0, 1700000098, 40, 0, 1700000100, 124, 0, 1, 3, 2, 3, 0, 8, 3);
INSERT INTO public.tbwatch_watchers VALUES
	('098fe10b06c240fc969e6efc3adc8c57', 3, 0);
SELECT pg_catalog.setval('public.tbwatch_labels_id_seq', 100073406, true);
SELECT pg_catalog.setval('public.tbwatch_pruned_id_seq', 1, false);
SELECT pg_catalog.setval('public.tbwatch_runs_id_seq', 799776858, true);
SELECT pg_catalog.setval('public.tbwatch_series_id_seq', 487202824, true);
ALTER TABLE ONLY public.tbwatch_curve
    ADD CONSTRAINT tbwatch_curve_pkey PRIMARY KEY (series_id, step);
ALTER TABLE ONLY public.tbwatch_files
    ADD CONSTRAINT tbwatch_files_pkey PRIMARY KEY (run_id, number);
ALTER TABLE ONLY public.tbwatch_hidden
    ADD CONSTRAINT tbwatch_hidden_pkey PRIMARY KEY (series_id, file, stretch, step, byte_offset, ordinal, crc);
ALTER TABLE ONLY public.tbwatch_inbox
    ADD CONSTRAINT tbwatch_inbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tbwatch_labels
    ADD CONSTRAINT tbwatch_labels_json_excl EXCLUDE USING hash (json WITH =);
ALTER TABLE ONLY public.tbwatch_labels
    ADD CONSTRAINT tbwatch_labels_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tbwatch_meta
    ADD CONSTRAINT tbwatch_meta_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.tbwatch_pruned
    ADD CONSTRAINT tbwatch_pruned_pkey PRIMARY KEY (id);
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
ALTER TABLE ONLY public.tbwatch_stretches
    ADD CONSTRAINT tbwatch_stretches_pkey PRIMARY KEY (series_id, file, stretch);
ALTER TABLE ONLY public.tbwatch_waiting
    ADD CONSTRAINT tbwatch_waiting_pkey PRIMARY KEY (series_id);
ALTER TABLE ONLY public.tbwatch_watchers
    ADD CONSTRAINT tbwatch_watchers_pkey PRIMARY KEY (id);
CREATE INDEX tbwatch_files_by_name ON public.tbwatch_files USING hash (name);
CREATE INDEX tbwatch_pruned_by_run ON public.tbwatch_pruned USING hash (run);
CREATE INDEX tbwatch_runs_name_idx ON public.tbwatch_runs USING hash (name);
CREATE INDEX tbwatch_series_by_run ON public.tbwatch_series USING btree (run_id);
CREATE INDEX tbwatch_series_by_tag ON public.tbwatch_series USING hash (tag);
CREATE INDEX tbwatch_stretches_by_top ON public.tbwatch_stretches USING btree (series_id, top);
