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
CREATE TABLE public.tbwatch_labels (
    id integer NOT NULL,
    json text NOT NULL
);
CREATE TABLE public.tbwatch_old_files (
    id bigint NOT NULL,
    run_id integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    generation integer DEFAULT 0 NOT NULL,
    last_byte_offset bigint DEFAULT '-1'::integer NOT NULL,
    last_crc bigint
);
CREATE TABLE public.tbwatch_old_points (
    series_id bigint NOT NULL,
    file_id bigint NOT NULL,
    byte_offset bigint NOT NULL,
    ordinal bigint NOT NULL,
    crc bigint NOT NULL,
    step bigint NOT NULL,
    wall_time double precision NOT NULL,
    value double precision NOT NULL,
    generation integer NOT NULL,
    labels_id integer NOT NULL
);
CREATE TABLE public.tbwatch_old_series (
    id bigint NOT NULL,
    run_id integer NOT NULL,
    tag text NOT NULL COLLATE pg_catalog."C",
    revision bigint DEFAULT 0 NOT NULL,
    latest_file_id bigint,
    latest_step bigint,
    latest_wall_time double precision,
    latest_value double precision
);
CREATE TABLE public.tbwatch_runs (
    id integer NOT NULL,
    source text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    labels_id integer,
    last_write double precision
);
CREATE VIEW public.curves AS
 SELECT ranked.source,
    ranked.run,
    ranked.tag,
    ranked.step,
    ranked.wall_time,
    ranked.value,
    ranked.file,
    ranked.byte_offset,
    ranked.ordinal,
    ranked.crc,
    ranked.labels
   FROM ( SELECT runs.source,
            runs.name AS run,
            series.tag,
            points.step,
            points.wall_time,
            points.value,
            files.name AS file,
            points.byte_offset,
            points.ordinal,
            points.crc,
            (replace(replace(replace(replace(labels.json, '\\'::text, '\u005c'::text), '\u241b'::text, '\u241b\u241b'::text), '\u2400'::text, '\u241b\u2400'::text), '\u0000'::text, '\u2400'::text))::jsonb AS labels,
            min(points.step) OVER (PARTITION BY runs.source, runs.name, series.tag ORDER BY files.name DESC, points.generation DESC, points.byte_offset DESC, points.ordinal DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS lowest_later_step
           FROM ((((public.tbwatch_runs runs
             JOIN public.tbwatch_old_series series ON ((series.run_id = runs.id)))
             JOIN public.tbwatch_old_points points ON ((points.series_id = series.id)))
             JOIN public.tbwatch_old_files files ON ((files.id = points.file_id)))
             JOIN public.tbwatch_labels labels ON ((labels.id = points.labels_id)))) ranked
  WHERE ((ranked.lowest_later_step IS NULL) OR (ranked.step < ranked.lowest_later_step));
CREATE VIEW public.scalars AS
 SELECT runs.source,
    runs.name AS run,
    series.tag,
    points.step,
    points.wall_time,
    points.value,
    files.name AS file,
    points.byte_offset,
    points.ordinal,
    points.crc,
    (replace(replace(replace(replace(labels.json, '\\'::text, '\u005c'::text), '\u241b'::text, '\u241b\u241b'::text), '\u2400'::text, '\u241b\u2400'::text), '\u0000'::text, '\u2400'::text))::jsonb AS labels
   FROM ((((public.tbwatch_runs runs
     JOIN public.tbwatch_old_series series ON ((series.run_id = runs.id)))
     JOIN public.tbwatch_old_points points ON ((points.series_id = series.id)))
     JOIN public.tbwatch_old_files files ON ((files.id = points.file_id)))
     JOIN public.tbwatch_labels labels ON ((labels.id = points.labels_id)));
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
ALTER TABLE public.tbwatch_old_files ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.tbwatch_files_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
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
CREATE TABLE public.tbwatch_run_labels (
    run_id integer NOT NULL,
    labels_id integer NOT NULL
);
ALTER TABLE public.tbwatch_runs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.tbwatch_runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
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
ALTER TABLE public.tbwatch_old_series ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.tbwatch_series_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE public.tbwatch_series ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.tbwatch_series_id_seq1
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
	(412542888, 2, 40, 0, 1700000080, 10002, 706184854, 0, 0, 2),
	(412542888, 1, 40, 0, 1700000043, 10001, -1755229345, 1, 0, 1),
	(412542888, 3, 40, 0, 1700000102, 10003, -238385515, 2, 0, 3),
	(412542889, 0, 40, 0, 1700000049, '-0', -140393086, 0, 0, 1),
	(412542889, 1, 79, 0, 1700000050, 'NaN', -843809975, 0, 0, 1),
	(412542889, 2, 120, 0, 1700000051, 'Infinity', 1328850403, 0, 0, 1),
	(412542889, 3, 161, 0, 1700000052, '-Infinity', 2005848659, 0, 0, 1),
	(412542889, 4, 202, 0, 1700000053, 3, -506740995, 0, 0, 1),
	(412542890, 1, 40, 0, 1700000098, 30001, 1940100724, 1, 0, 3),
	(412542890, 2, 82, 0, 1700000099, 30002, -1372197923, 1, 0, 3),
	(412542890, 3, 124, 0, 1700000100, 30003, 324377807, 1, 0, 3),
	(412542891, 0, 40, 0, 1700000001, 10000, 457137568, 0, 0, 1),
	(412542891, 1, 80, 0, 1700000002, 10001, 743688973, 0, 0, 1),
	(412542891, 2, 122, 0, 1700000003, 10002, 760647592, 0, 0, 1),
	(412542891, 3, 164, 0, 1700000004, 10003, -1071603175, 0, 0, 1),
	(412542891, 4, 206, 0, 1700000005, 10004, 1591773633, 0, 0, 1),
	(412542891, 5, 289, 0, 1700000007, 10005, -1549531599, 0, 0, 1),
	(412542891, 6, 331, 0, 1700000008, 10006, 766686893, 0, 0, 1),
	(412542891, 7, 373, 0, 1700000009, 10007, -767547566, 0, 0, 1),
	(412542891, 8, 415, 0, 1700000010, 10008, 1798472540, 0, 0, 1),
	(412542891, 9, 457, 0, 1700000011, 10009, 247486979, 0, 0, 1),
	(412542891, 10, 540, 0, 1700000013, 10010, 1312541906, 0, 0, 1),
	(412542891, 11, 582, 0, 1700000014, 10011, -2078198504, 0, 0, 1),
	(412542891, 12, 624, 0, 1700000015, 10012, -488550720, 0, 0, 1);
INSERT INTO public.tbwatch_files VALUES
	(1, 0, 'events.out.tfevents.2000.host', 1, 0, NULL, 40, 706184854),
	(1, 1, 'events.out.tfevents.2000.host', 0, 0, NULL, 40, -1755229345),
	(1, 2, 'events.out.tfevents.2000.host', 2, 0, NULL, 40, -238385515),
	(2, 0, 'events.out.tfevents.2000.host', 0, 0, NULL, 40, -140393086),
	(3, 0, 'events.out.tfevents.2000.host', 0, 0, NULL, 40, 1540891058),
	(4, 0, 'events.out.tfevents.2000.host', 0, 0, NULL, 40, 457137568),
	(3, 1, 'events.out.tfevents.2000.host', 2, 1, NULL, 40, 1940100724),
	(3, 2, 'events.out.tfevents.2000.host', 1, 1, NULL, 40, -648515634);
INSERT INTO public.tbwatch_hidden VALUES
	(412542890, 1, 40, 0, 1700000034, 10001, 1540891058, 0, 0, 1),
	(412542890, 2, 82, 0, 1700000035, 10002, 1557749015, 0, 0, 1),
	(412542890, 3, 124, 0, 1700000036, 10003, -811905914, 0, 0, 1),
	(412542890, 4, 166, 0, 1700000037, 10004, 794505950, 0, 0, 1),
	(412542890, 5, 208, 0, 1700000038, 10005, 1770114708, 0, 0, 1),
	(412542890, 6, 250, 0, 1700000039, 10006, 1753256497, 0, 0, 1),
	(412542890, 7, 292, 0, 1700000040, 10007, -1964658825, 0, 0, 1),
	(412542890, 8, 334, 0, 1700000041, 10008, -2075711668, 0, 0, 1),
	(412542890, 1, 40, 0, 1700000071, 20001, -648515634, 2, 0, 2),
	(412542890, 2, 82, 0, 1700000072, 20002, 130983134, 2, 0, 2),
	(412542890, 3, 124, 0, 1700000073, 20003, -797320798, 2, 0, 2),
	(412542890, 4, 166, 0, 1700000074, 20004, -535834683, 2, 0, 2),
	(412542890, 5, 208, 0, 1700000075, 20005, 397712121, 2, 0, 2),
	(412542890, 6, 250, 0, 1700000076, 20006, 1057089886, 2, 0, 2),
	(412542890, 7, 292, 0, 1700000077, 20007, 2001114402, 2, 0, 2),
	(412542890, 8, 334, 0, 1700000078, 20008, 73743803, 2, 0, 2);
INSERT INTO public.tbwatch_labels OVERRIDING SYSTEM VALUE VALUES
	(1, '{"part":"0"}'),
	(2, '{"part":"1"}'),
	(3, '{"part":"2"}');
INSERT INTO public.tbwatch_meta VALUES
	('kind', 'scalars'),
	('id', 'bb1ffaf54ce54e688f9e2af5e3ca51ea'),
	('version', '2'),
	('upgrade', '[40, [4, 4, 624, 0, 3806416576]]');
INSERT INTO public.tbwatch_old_files OVERRIDING SYSTEM VALUE VALUES
	(4, 4, 'events.out.tfevents.2000.host', 0, 750, 1751079574),
	(6, 5, 'events.out.tfevents.3000.host', 0, 248, 4236480986),
	(7, 6, 'events.out.tfevents.2000.host-9', 0, 250, 2701343038),
	(8, 7, 'events.out.tfevents.2000.host', 0, 124, 892446010),
	(9, 4, 'events.out.tfevents.3000.host', 0, 166, 819992339),
	(10, 8, 'events.out.tfevents.2000.host', 0, 419, 3979229411),
	(5, 5, 'events.out.tfevents.2000.host', 0, 416, 3477231582),
	(11, 6, 'events.out.tfevents.2000.host-10', 0, 82, 1266138736),
	(12, 7, 'events.out.tfevents.3000.host', 0, 40, 2359108240),
	(1, 1, 'events.out.tfevents.2000.host', 2, 40, 4056581781),
	(2, 2, 'events.out.tfevents.2000.host', 0, 243, 1356184098),
	(3, 3, 'events.out.tfevents.2000.host', 2, 124, 324377807);
INSERT INTO public.tbwatch_old_points VALUES
	(1, 1, 40, 0, 2539737951, 1, 1700000043, 10001, 0, 1),
	(2, 2, 40, 0, 4154574210, 0, 1700000049, '-0', 0, 1),
	(2, 2, 79, 0, 3451157321, 1, 1700000050, 'NaN', 0, 1),
	(2, 2, 120, 0, 1328850403, 2, 1700000051, 'Infinity', 0, 1),
	(2, 2, 161, 0, 2005848659, 3, 1700000052, '-Infinity', 0, 1),
	(2, 2, 202, 0, 3788226301, 4, 1700000053, 3, 0, 1),
	(3, 3, 40, 0, 1540891058, 1, 1700000034, 10001, 0, 1),
	(3, 3, 82, 0, 1557749015, 2, 1700000035, 10002, 0, 1),
	(3, 3, 124, 0, 3483061382, 3, 1700000036, 10003, 0, 1),
	(3, 3, 166, 0, 794505950, 4, 1700000037, 10004, 0, 1),
	(3, 3, 208, 0, 1770114708, 5, 1700000038, 10005, 0, 1),
	(3, 3, 250, 0, 1753256497, 6, 1700000039, 10006, 0, 1),
	(3, 3, 292, 0, 2330308471, 7, 1700000040, 10007, 0, 1),
	(3, 3, 334, 0, 2219255628, 8, 1700000041, 10008, 0, 1),
	(4, 4, 40, 0, 457137568, 0, 1700000001, 10000, 0, 1),
	(4, 4, 80, 0, 743688973, 1, 1700000002, 10001, 0, 1),
	(4, 4, 122, 0, 760647592, 2, 1700000003, 10002, 0, 1),
	(4, 4, 164, 0, 3223364121, 3, 1700000004, 10003, 0, 1),
	(4, 4, 206, 0, 1591773633, 4, 1700000005, 10004, 0, 1),
	(4, 4, 289, 0, 2745435697, 5, 1700000007, 10005, 0, 1),
	(4, 4, 331, 0, 766686893, 6, 1700000008, 10006, 0, 1),
	(4, 4, 373, 0, 3527419730, 7, 1700000009, 10007, 0, 1),
	(4, 4, 415, 0, 1798472540, 8, 1700000010, 10008, 0, 1),
	(4, 4, 457, 0, 247486979, 9, 1700000011, 10009, 0, 1),
	(4, 4, 540, 0, 1312541906, 10, 1700000013, 10010, 0, 1),
	(4, 4, 582, 0, 2216768792, 11, 1700000014, 10011, 0, 1),
	(4, 4, 624, 0, 3806416576, 12, 1700000015, 10012, 0, 1),
	(4, 4, 666, 0, 2550584881, 13, 1700000016, 10013, 0, 1),
	(4, 4, 708, 0, 2567150228, 14, 1700000017, 10014, 0, 1),
	(5, 4, 248, 0, 3951116359, 4, 1700000006, 10004, 0, 1),
	(5, 4, 499, 0, 2332284604, 9, 1700000012, 10009, 0, 1),
	(5, 4, 750, 0, 1751079574, 14, 1700000018, 10014, 0, 1),
	(6, 5, 40, 0, 2366384607, 0, 1700000020, 10000, 0, 1),
	(6, 5, 80, 0, 3726870587, 1, 1700000023, 10001, 0, 1),
	(6, 5, 122, 0, 3916910269, 2, 1700000025, 10002, 0, 1),
	(6, 5, 164, 0, 2651574573, 3, 1700000027, 10003, 0, 1),
	(6, 5, 206, 0, 1095823521, 4, 1700000029, 10004, 0, 1),
	(6, 5, 248, 0, 3325389649, 5, 1700000031, 10005, 0, 1),
	(6, 6, 40, 0, 1734973440, 0, 1700000022, 11000, 0, 1),
	(6, 6, 80, 0, 2371383896, 1, 1700000024, 11001, 0, 1),
	(6, 6, 122, 0, 2461768786, 2, 1700000026, 11002, 0, 1),
	(6, 6, 164, 0, 850360249, 3, 1700000028, 11003, 0, 1),
	(6, 6, 206, 0, 3397763630, 4, 1700000030, 11004, 0, 1),
	(6, 6, 248, 0, 4236480986, 5, 1700000032, 11005, 0, 1),
	(7, 7, 40, 0, 2913482340, 1, 1700000055, 10001, 0, 1),
	(7, 7, 82, 0, 598640088, 2, 1700000056, 10002, 0, 1),
	(7, 7, 124, 0, 3359397767, 3, 1700000057, 10003, 0, 1),
	(7, 7, 166, 0, 223347690, 4, 1700000058, 10004, 0, 1),
	(7, 7, 208, 0, 1893915029, 5, 1700000059, 10005, 0, 1),
	(7, 7, 250, 0, 2701343038, 6, 1700000060, 10006, 0, 1),
	(8, 8, 40, 0, 1691565462, 7, 1700000045, 10007, 0, 1),
	(8, 8, 82, 0, 375119034, 15, 1700000046, 10015, 0, 1),
	(8, 8, 124, 0, 892446010, 23, 1700000047, 10023, 0, 1),
	(1, 1, 40, 0, 706184854, 2, 1700000080, 10002, 1, 2),
	(3, 3, 40, 0, 3646451662, 1, 1700000071, 20001, 1, 2),
	(3, 3, 82, 0, 130983134, 2, 1700000072, 20002, 1, 2),
	(3, 3, 124, 0, 3497646498, 3, 1700000073, 20003, 1, 2),
	(3, 3, 166, 0, 3759132613, 4, 1700000074, 20004, 1, 2),
	(3, 3, 208, 0, 397712121, 5, 1700000075, 20005, 1, 2),
	(3, 3, 250, 0, 1057089886, 6, 1700000076, 20006, 1, 2),
	(3, 3, 292, 0, 2001114402, 7, 1700000077, 20007, 1, 2),
	(3, 3, 334, 0, 73743803, 8, 1700000078, 20008, 1, 2),
	(4, 9, 40, 0, 304069825, 8, 1700000062, 11008, 0, 2),
	(4, 9, 82, 0, 1838223646, 9, 1700000063, 11009, 0, 2),
	(4, 9, 124, 0, 128931884, 10, 1700000064, 11010, 0, 2),
	(5, 9, 166, 0, 819992339, 9, 1700000065, 11009, 0, 2),
	(9, 10, 40, 0, 1506682429, 1, 1700000087, 10001, 0, 2),
	(9, 10, 82, 0, 3754481345, 2, 1700000088, 10002, 0, 2),
	(9, 10, 124, 0, 1012533022, 3, 1700000089, 10003, 0, 2),
	(9, 10, 166, 0, 2032555219, 4, 1700000090, 10004, 0, 2),
	(9, 10, 208, 0, 347375916, 5, 1700000091, 10005, 0, 2),
	(9, 10, 250, 0, 3849398631, 6, 1700000092, 10006, 0, 2),
	(9, 10, 292, 0, 190818414, 3, 1700000093, 20003, 0, 2),
	(9, 10, 334, 0, 455713417, 4, 1700000094, 20004, 0, 2),
	(10, 10, 376, 0, 3726492832, 0, 1700000095, 10000, 0, 2),
	(10, 10, 419, 0, 3979229411, 0, 1700000096, 10000, 0, 2),
	(6, 5, 290, 0, 4129565801, 6, 1700000066, 10006, 0, 2),
	(6, 5, 332, 0, 2578882838, 7, 1700000067, 10007, 0, 2),
	(6, 5, 374, 0, 1875678659, 8, 1700000068, 10008, 0, 2),
	(6, 5, 416, 0, 3477231582, 9, 1700000069, 'NaN', 0, 2),
	(7, 11, 40, 0, 2880955656, 3, 1700000084, 10003, 0, 2),
	(7, 11, 82, 0, 1266138736, 4, 1700000085, 10004, 0, 2),
	(8, 12, 40, 0, 2359108240, 0, 1700000082, 11000, 0, 2),
	(1, 1, 40, 0, 4056581781, 3, 1700000102, 10003, 2, 3),
	(11, 2, 243, 0, 1356184098, 9223372036854775807, 'NaN', '-0', 0, 3),
	(3, 3, 40, 0, 1940100724, 1, 1700000098, 30001, 2, 3),
	(3, 3, 82, 0, 2922769373, 2, 1700000099, 30002, 2, 3),
	(3, 3, 124, 0, 324377807, 3, 1700000100, 30003, 2, 3);
INSERT INTO public.tbwatch_old_series OVERRIDING SYSTEM VALUE VALUES
	(2, 2, 'a␀b', 1, 2, 4, 1700000053, 3),
	(4, 4, 'loss', 2, 9, 10, 1700000064, 11010),
	(5, 4, 'val', 2, 9, 9, 1700000065, 11009),
	(9, 8, 'loss', 1, 10, 4, 1700000094, 20004),
	(10, 8, 'no step', 1, 10, 0, 1700000096, 10000),
	(6, 5, 'loss', 3, 5, 9, 1700000069, 'NaN'),
	(7, 6, 'loss', 2, 11, 4, 1700000085, 10004),
	(8, 7, 'loss', 2, 12, 0, 1700000082, 11000),
	(1, 1, 'loss', 3, 1, 3, 1700000102, 10003),
	(11, 2, 'a␛␀b', 1, 2, 9223372036854775807, 'NaN', '-0'),
	(3, 3, 'loss', 3, 3, 3, 1700000100, 30003);
INSERT INTO public.tbwatch_run_labels VALUES
	(1, 2),
	(2, 1),
	(4, 1),
	(3, 1),
	(1, 1),
	(3, 3),
	(3, 2),
	(1, 3);
INSERT INTO public.tbwatch_runs OVERRIDING SYSTEM VALUE VALUES
	(4, 'sample', 'resumed', 2, 1700002000),
	(8, 'sample', 'rolled back', 2, 1700002000),
	(5, 'sample', 'two ranks', 2, 1700002000),
	(6, 'sample', 'unpadded', 2, 1700002000),
	(7, 'sample', 'validated later', 2, 1700002000),
	(1, 'sample', 'appends replace', 3, 1700003000),
	(2, 'sample', 'odd/🙂', 3, 1700003000),
	(3, 'sample', 'replaced', 3, 1700003000);
INSERT INTO public.tbwatch_series OVERRIDING SYSTEM VALUE VALUES
	(412542888, 1, 'loss', 4, 0, 3, 3, 2, 2, 0, 2, 3, 1700000102, 10003),
	(412542889, 2, 'a␀b', 5, 0, 5, 4, NULL, 0, 0, 0, 4, 1700000053, 3),
	(412542890, 3, 'loss', 20, 16, 3, 3, 8, 1, 0, 1, 3, 1700000100, 30003),
	(412542891, 4, 'loss', 13, 0, 13, 12, NULL, 0, 0, 0, 12, 1700000015, 10012);
INSERT INTO public.tbwatch_stretches VALUES
	(412542888, 0, 0, 1700000080, 40, 0, 1700000080, 40, 0, 2, 2, NULL, 1, 0, 1, 2),
	(412542888, 1, 0, 1700000043, 40, 0, 1700000043, 40, 0, 1, 1, NULL, 1, 0, NULL, 1),
	(412542888, 2, 0, 1700000102, 40, 0, 1700000102, 40, 0, 3, 3, NULL, 1, 0, 2, 3),
	(412542889, 0, 0, 1700000049, 40, 0, 1700000053, 202, 0, 0, 4, 1, 5, 0, NULL, 4),
	(412542890, 0, 0, 1700000034, 40, 0, 1700000041, 334, 0, 1, 8, 2, 8, 0, NULL, NULL),
	(412542890, 1, 0, 1700000098, 40, 0, 1700000100, 124, 0, 1, 3, 2, 3, 0, 8, 3),
	(412542890, 2, 0, 1700000071, 40, 0, 1700000078, 334, 0, 1, 8, 2, 8, 0, 8, NULL),
	(412542891, 0, 0, 1700000001, 40, 0, 1700000015, 624, 0, 0, 12, 1, 13, 0, NULL, 12);
SELECT pg_catalog.setval('public.tbwatch_files_id_seq', 12, true);
SELECT pg_catalog.setval('public.tbwatch_labels_id_seq', 3, true);
SELECT pg_catalog.setval('public.tbwatch_pruned_id_seq', 1, false);
SELECT pg_catalog.setval('public.tbwatch_runs_id_seq', 8, true);
SELECT pg_catalog.setval('public.tbwatch_series_id_seq', 11, true);
SELECT pg_catalog.setval('public.tbwatch_series_id_seq1', 412542891, true);
ALTER TABLE ONLY public.tbwatch_curve
    ADD CONSTRAINT tbwatch_curve_pkey PRIMARY KEY (series_id, step);
ALTER TABLE ONLY public.tbwatch_old_files
    ADD CONSTRAINT tbwatch_files_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tbwatch_files
    ADD CONSTRAINT tbwatch_files_pkey1 PRIMARY KEY (run_id, number);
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
ALTER TABLE ONLY public.tbwatch_old_points
    ADD CONSTRAINT tbwatch_points_pkey PRIMARY KEY (series_id, file_id, byte_offset, ordinal, crc);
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
ALTER TABLE ONLY public.tbwatch_old_series
    ADD CONSTRAINT tbwatch_series_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tbwatch_series
    ADD CONSTRAINT tbwatch_series_pkey1 PRIMARY KEY (id);
ALTER TABLE ONLY public.tbwatch_stretches
    ADD CONSTRAINT tbwatch_stretches_pkey PRIMARY KEY (series_id, file, stretch);
ALTER TABLE ONLY public.tbwatch_waiting
    ADD CONSTRAINT tbwatch_waiting_pkey PRIMARY KEY (series_id);
ALTER TABLE ONLY public.tbwatch_watchers
    ADD CONSTRAINT tbwatch_watchers_pkey PRIMARY KEY (id);
CREATE INDEX tbwatch_files_by_name ON public.tbwatch_files USING hash (name);
CREATE INDEX tbwatch_files_run_id_idx ON public.tbwatch_old_files USING btree (run_id);
CREATE INDEX tbwatch_pruned_by_run ON public.tbwatch_pruned USING hash (run);
CREATE INDEX tbwatch_runs_name_idx ON public.tbwatch_runs USING hash (name);
CREATE INDEX tbwatch_series_by_run ON public.tbwatch_series USING btree (run_id);
CREATE INDEX tbwatch_series_by_tag ON public.tbwatch_series USING hash (tag);
CREATE INDEX tbwatch_series_run_id_idx ON public.tbwatch_old_series USING btree (run_id);
CREATE INDEX tbwatch_series_tag_idx ON public.tbwatch_old_series USING hash (tag);
CREATE INDEX tbwatch_stretches_by_top ON public.tbwatch_stretches USING btree (series_id, top);
ALTER TABLE ONLY public.tbwatch_old_files
    ADD CONSTRAINT tbwatch_files_run_id_fkey FOREIGN KEY (run_id) REFERENCES public.tbwatch_runs(id);
ALTER TABLE ONLY public.tbwatch_old_series
    ADD CONSTRAINT tbwatch_series_run_id_fkey FOREIGN KEY (run_id) REFERENCES public.tbwatch_runs(id);
