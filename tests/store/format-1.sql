-- A database as edgeclf 0.1.0 wrote it. Later releases must open it: never regenerate this.
BEGIN TRANSACTION;
CREATE TABLE edgeclf_classes (
	model_id INTEGER NOT NULL,
	class_id INTEGER NOT NULL,
	name TEXT,
	column_name TEXT,
	PRIMARY KEY (model_id, class_id)
)
 WITHOUT ROWID

;
INSERT INTO "edgeclf_classes" VALUES(1,0,'Cat','cat');
INSERT INTO "edgeclf_classes" VALUES(1,1,'Hot dog','hot_dog');
INSERT INTO "edgeclf_classes" VALUES(2,0,'Cat','cat');
INSERT INTO "edgeclf_classes" VALUES(2,1,'Hot dog','hot_dog');
CREATE TABLE edgeclf_models (
	model_id INTEGER NOT NULL,
	bundle TEXT,
	kind TEXT,
	sha256 TEXT,
	loaded_utc TEXT,
	PRIMARY KEY (model_id)
)
 WITHOUT ROWID

;
INSERT INTO "edgeclf_models" VALUES(1,'pets','baseline','0000000000000000000000000000000000000000000000000000000000000000','2027-01-02 08:37:38');
INSERT INTO "edgeclf_models" VALUES(2,'pets','int8','0000000000000000000000000000000000000000000000000000000000000000','2027-01-02 08:37:38');
CREATE TABLE edgeclf_probabilities (
	model_id INTEGER NOT NULL,
	id INTEGER NOT NULL,
	class_id INTEGER NOT NULL,
	probability DOUBLE,
	PRIMARY KEY (model_id, id, class_id)
)
 WITHOUT ROWID

;
INSERT INTO "edgeclf_probabilities" VALUES(1,0,0,0.875);
INSERT INTO "edgeclf_probabilities" VALUES(1,0,1,0.125);
INSERT INTO "edgeclf_probabilities" VALUES(1,1,0,0.625);
INSERT INTO "edgeclf_probabilities" VALUES(1,1,1,0.375);
INSERT INTO "edgeclf_probabilities" VALUES(1,2,0,0.125);
INSERT INTO "edgeclf_probabilities" VALUES(1,2,1,0.875);
INSERT INTO "edgeclf_probabilities" VALUES(2,0,0,1.0);
INSERT INTO "edgeclf_probabilities" VALUES(2,0,1,0.0);
INSERT INTO "edgeclf_probabilities" VALUES(2,1,0,0.25);
INSERT INTO "edgeclf_probabilities" VALUES(2,1,1,0.75);
INSERT INTO "edgeclf_probabilities" VALUES(2,2,0,0.0);
INSERT INTO "edgeclf_probabilities" VALUES(2,2,1,1.0);
CREATE TABLE edgeclf_results (
	model_id INTEGER NOT NULL,
	id INTEGER NOT NULL,
	label_id INTEGER,
	predicted_id INTEGER,
	max_prob DOUBLE,
	image_key BIGINT,
	file TEXT,
	PRIMARY KEY (model_id, id)
)
 WITHOUT ROWID

;
INSERT INTO "edgeclf_results" VALUES(1,0,0,0,0.875,4112412310110324848,NULL);
INSERT INTO "edgeclf_results" VALUES(1,1,0,0,0.625,4162138107622833389,NULL);
INSERT INTO "edgeclf_results" VALUES(1,2,1,1,0.875,1656763260655777939,NULL);
INSERT INTO "edgeclf_results" VALUES(2,0,0,0,1.0,4112412310110324848,NULL);
INSERT INTO "edgeclf_results" VALUES(2,1,0,1,0.75,4162138107622833389,NULL);
INSERT INTO "edgeclf_results" VALUES(2,2,1,1,1.0,1656763260655777939,NULL);
CREATE TABLE edgeclf_state (
	id INTEGER NOT NULL,
	format_version INTEGER,
	shown_model_id INTEGER,
	PRIMARY KEY (id)
)
 WITHOUT ROWID

;
INSERT INTO "edgeclf_state" VALUES(1,1,2);
CREATE VIEW predictions AS SELECT written_by_edgeclf.id AS id, (SELECT MAX(c.name) FROM edgeclf_classes c WHERE c.model_id = written_by_edgeclf.model_id AND c.class_id = written_by_edgeclf.label_id) AS label, (SELECT MAX(p.probability) FROM edgeclf_probabilities p WHERE p.class_id = 0 AND p.model_id = written_by_edgeclf.model_id AND p.id = written_by_edgeclf.id) AS "cat", (SELECT MAX(p.probability) FROM edgeclf_probabilities p WHERE p.class_id = 1 AND p.model_id = written_by_edgeclf.model_id AND p.id = written_by_edgeclf.id) AS "hot_dog" FROM edgeclf_results written_by_edgeclf WHERE written_by_edgeclf.model_id = 2;
CREATE VIEW predictions_with_max AS SELECT written_by_edgeclf.id AS id, (SELECT MAX(c.name) FROM edgeclf_classes c WHERE c.model_id = written_by_edgeclf.model_id AND c.class_id = written_by_edgeclf.label_id) AS label, (SELECT MAX(p.probability) FROM edgeclf_probabilities p WHERE p.class_id = 0 AND p.model_id = written_by_edgeclf.model_id AND p.id = written_by_edgeclf.id) AS "cat", (SELECT MAX(p.probability) FROM edgeclf_probabilities p WHERE p.class_id = 1 AND p.model_id = written_by_edgeclf.model_id AND p.id = written_by_edgeclf.id) AS "hot_dog", written_by_edgeclf.max_prob AS max_prob, (SELECT MAX(c.name) FROM edgeclf_classes c WHERE c.model_id = written_by_edgeclf.model_id AND c.class_id = written_by_edgeclf.predicted_id) AS predicted_class FROM edgeclf_results written_by_edgeclf WHERE written_by_edgeclf.model_id = 2;
COMMIT;
