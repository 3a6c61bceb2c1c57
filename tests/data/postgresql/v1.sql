-- pg_dump --inserts --no-owner, of a database that the postgresql sink filled from formats/v1/logs.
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
CREATE TABLE public.tbwatch_files (
    id bigint NOT NULL,
    run_id integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    generation integer DEFAULT 0 NOT NULL,
    last_byte_offset bigint DEFAULT '-1'::integer NOT NULL,
    last_crc bigint
);
CREATE TABLE public.tbwatch_labels (
    id integer NOT NULL,
    json text NOT NULL
);
CREATE TABLE public.tbwatch_points (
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
    latest_file_id bigint,
    latest_step bigint,
    latest_wall_time double precision,
    latest_value double precision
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
             JOIN public.tbwatch_series series ON ((series.run_id = runs.id)))
             JOIN public.tbwatch_points points ON ((points.series_id = series.id)))
             JOIN public.tbwatch_files files ON ((files.id = points.file_id)))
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
     JOIN public.tbwatch_series series ON ((series.run_id = runs.id)))
     JOIN public.tbwatch_points points ON ((points.series_id = series.id)))
     JOIN public.tbwatch_files files ON ((files.id = points.file_id)))
     JOIN public.tbwatch_labels labels ON ((labels.id = points.labels_id)));
ALTER TABLE public.tbwatch_files ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.tbwatch_files_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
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
INSERT INTO public.tbwatch_files OVERRIDING SYSTEM VALUE VALUES (1, 1, 'events.out.tfevents.2000.host', 0, 124, 3475466434);
INSERT INTO public.tbwatch_labels OVERRIDING SYSTEM VALUE VALUES (1, '{"team":"vision"}');
INSERT INTO public.tbwatch_meta VALUES ('kind', 'scalars');
INSERT INTO public.tbwatch_meta VALUES ('version', '1');
INSERT INTO public.tbwatch_meta VALUES ('id', 'ab90f1de895045539bc40fff2b67096e');
INSERT INTO public.tbwatch_points VALUES (1, 1, 40, 0, 74765975, 1, 1700000001, 0.5, 0, 1);
INSERT INTO public.tbwatch_points VALUES (1, 1, 82, 0, 4002231471, 2, 1700000002, 1, 0, 1);
INSERT INTO public.tbwatch_points VALUES (1, 1, 124, 0, 3475466434, 3, 1700000003, 1.5, 0, 1);
INSERT INTO public.tbwatch_runs OVERRIDING SYSTEM VALUE VALUES (1, 'sample', 'run', 1, 1700000003);
INSERT INTO public.tbwatch_series OVERRIDING SYSTEM VALUE VALUES (1, 1, 'loss', 1, 1, 3, 1700000003, 1.5);
SELECT pg_catalog.setval('public.tbwatch_files_id_seq', 1, true);
SELECT pg_catalog.setval('public.tbwatch_labels_id_seq', 1, true);
SELECT pg_catalog.setval('public.tbwatch_runs_id_seq', 1, true);
SELECT pg_catalog.setval('public.tbwatch_series_id_seq', 1, true);
ALTER TABLE ONLY public.tbwatch_files
    ADD CONSTRAINT tbwatch_files_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tbwatch_labels
    ADD CONSTRAINT tbwatch_labels_json_excl EXCLUDE USING hash (json WITH =);
ALTER TABLE ONLY public.tbwatch_labels
    ADD CONSTRAINT tbwatch_labels_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tbwatch_meta
    ADD CONSTRAINT tbwatch_meta_pkey PRIMARY KEY (key);
ALTER TABLE ONLY public.tbwatch_points
    ADD CONSTRAINT tbwatch_points_pkey PRIMARY KEY (series_id, file_id, byte_offset, ordinal, crc);
ALTER TABLE ONLY public.tbwatch_runs
    ADD CONSTRAINT tbwatch_runs_array_excl EXCLUDE USING hash ((ARRAY[source, name]) WITH =);
ALTER TABLE ONLY public.tbwatch_runs
    ADD CONSTRAINT tbwatch_runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tbwatch_series
    ADD CONSTRAINT tbwatch_series_pkey PRIMARY KEY (id);
CREATE INDEX tbwatch_files_run_id_idx ON public.tbwatch_files USING btree (run_id);
CREATE INDEX tbwatch_runs_name_idx ON public.tbwatch_runs USING hash (name);
CREATE INDEX tbwatch_series_run_id_idx ON public.tbwatch_series USING btree (run_id);
CREATE INDEX tbwatch_series_tag_idx ON public.tbwatch_series USING hash (tag);
ALTER TABLE ONLY public.tbwatch_files
    ADD CONSTRAINT tbwatch_files_run_id_fkey FOREIGN KEY (run_id) REFERENCES public.tbwatch_runs(id);
ALTER TABLE ONLY public.tbwatch_series
    ADD CONSTRAINT tbwatch_series_run_id_fkey FOREIGN KEY (run_id) REFERENCES public.tbwatch_runs(id);
