BEGIN TRANSACTION;
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000),
    created_at INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('01a2f11f-4939-705d-9d83-fc777a30e93f','1',1799341689145,1799341689145,'mattestream');
CREATE TABLE dbos_migrations (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "dbos_migrations" VALUES(142);
CREATE TABLE "durable_object_state" (
    "application_name" TEXT NOT NULL,
    "object_name" TEXT NOT NULL,
    "object_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "value" TEXT NOT NULL,
    "serialization" TEXT,
    "updated_at" INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000),
    PRIMARY KEY ("application_name", "object_name", "object_id", "key")
);
CREATE TABLE "external_objects" (
    "object_key" TEXT NOT NULL,
    "store_id" TEXT NOT NULL,
    "workflow_uuid" TEXT NOT NULL,
    "created_at" INTEGER NOT NULL,
    PRIMARY KEY ("store_id", "object_key")
);
CREATE TABLE notifications (
    message_uuid TEXT NOT NULL DEFAULT (hex(randomblob(16))) PRIMARY KEY,
    destination_uuid TEXT NOT NULL,
    topic TEXT,
    message TEXT NOT NULL,
    created_at_epoch_ms INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000), "serialization" TEXT DEFAULT NULL, "consumed" BOOLEAN NOT NULL DEFAULT FALSE, consumed_by_function_id INTEGER,
    FOREIGN KEY (destination_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE "operation_outputs" (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    function_name TEXT NOT NULL DEFAULT '',
    output TEXT,
    error TEXT,
    child_workflow_id TEXT,
    started_at_epoch_ms INTEGER,
    completed_at_epoch_ms INTEGER,
    serialization TEXT,
    application_name TEXT DEFAULT NULL,
    retention_timestamp INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000),
    PRIMARY KEY (workflow_uuid, function_id)
);
INSERT INTO "operation_outputs" VALUES('a0a2143293b312f014dab18e6f34f1542543f79378c4440dbd62afc1f0550ffb',1,'encode','{"segment":{"start":0.0,"next_start":null,"has_subject":true}}',NULL,NULL,1799341690237,1799341690303,'portable_json','mattestream',1799341690306);
INSERT INTO "operation_outputs" VALUES('a0a2143293b312f014dab18e6f34f1542543f79378c4440dbd62afc1f0550ffb',2,'join','{"format":"mp4"}',NULL,NULL,1799341690323,1799341690383,'portable_json','mattestream',1799341690384);
INSERT INTO "operation_outputs" VALUES('a0a2143293b312f014dab18e6f34f1542543f79378c4440dbd62afc1f0550ffb',3,'clean_up','null',NULL,NULL,1799341690387,1799341690399,'portable_json','mattestream',1799341690400);
INSERT INTO "operation_outputs" VALUES('4595b015f87336bf1537821474a3842073803103ba7060b37b448cdbfd90a5be',1,'encode','{"error":{"status":422,"code":"mask_too_short","detail":"mask: it is 0.50 s long, but the video is 15.00 s. Send a mask that covers the whole video."}}',NULL,NULL,1799341690571,1799341690610,'portable_json','mattestream',1799341690611);
INSERT INTO "operation_outputs" VALUES('4595b015f87336bf1537821474a3842073803103ba7060b37b448cdbfd90a5be',2,'clean_up','null',NULL,NULL,1799341690627,1799341690641,'portable_json','mattestream',1799341690642);
INSERT INTO "operation_outputs" VALUES('80e919d55d1a63e3bc1bb6c99899cb012f7813c12006ff6f41ef043f2159c85b',1,'encode','{"segment":{"start":0.0,"next_start":1.0,"has_subject":true}}',NULL,NULL,1799341690796,1799341690910,'portable_json','mattestream',1799341690921);
INSERT INTO "operation_outputs" VALUES('80e919d55d1a63e3bc1bb6c99899cb012f7813c12006ff6f41ef043f2159c85b',2,'encode','{"segment":{"start":1.0,"next_start":2.0,"has_subject":true}}',NULL,NULL,1799341690931,1799341690979,'portable_json','mattestream',1799341690992);
INSERT INTO "operation_outputs" VALUES('80e919d55d1a63e3bc1bb6c99899cb012f7813c12006ff6f41ef043f2159c85b',3,'encode','{"segment":{"start":2.0,"next_start":3.0,"has_subject":true}}',NULL,NULL,1799341690995,1799341691010,'portable_json','mattestream',1799341691010);
INSERT INTO "operation_outputs" VALUES('80e919d55d1a63e3bc1bb6c99899cb012f7813c12006ff6f41ef043f2159c85b',4,'encode','{"segment":{"start":3.0,"next_start":4.0,"has_subject":true}}',NULL,NULL,1799341691015,1799341691039,'portable_json','mattestream',1799341691040);
INSERT INTO "operation_outputs" VALUES('80e919d55d1a63e3bc1bb6c99899cb012f7813c12006ff6f41ef043f2159c85b',5,'encode','{"segment":{"start":4.0,"next_start":5.0,"has_subject":true}}',NULL,NULL,1799341691041,1799341691063,'portable_json','mattestream',1799341691064);
CREATE TABLE queues (
    queue_id TEXT PRIMARY KEY DEFAULT (hex(randomblob(16))),
    name TEXT NOT NULL UNIQUE,
    concurrency INTEGER,
    worker_concurrency INTEGER,
    rate_limit_max INTEGER,
    rate_limit_period_sec REAL,
    priority_enabled BOOLEAN NOT NULL DEFAULT FALSE,
    partition_queue BOOLEAN NOT NULL DEFAULT FALSE,
    polling_interval_sec REAL NOT NULL DEFAULT 1.0,
    created_at INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000)
, "application_name" TEXT DEFAULT NULL, "partition_concurrency" INTEGER DEFAULT NULL, "partition_worker_concurrency" INTEGER DEFAULT NULL, "partition_rate_limit_max" INTEGER DEFAULT NULL, "partition_rate_limit_period_sec" REAL DEFAULT NULL);
INSERT INTO "queues" VALUES('5084B41EBCE2AB6F563C2BB2D245CF4D','jobs-66489e9c52198d3a',NULL,1,NULL,NULL,1,0,1.0,1799341689214,1799341689204,'mattestream',NULL,NULL,NULL,NULL);
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events_history (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, function_id, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_input (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    inputs TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000)
);
INSERT INTO "workflow_input" VALUES('a0a2143293b312f014dab18e6f34f1542543f79378c4440dbd62afc1f0550ffb','{"namedArgs":{},"positionalArgs":["a0a2143293b312f014dab18e6f34f1542543f79378c4440dbd62afc1f0550ffb"]}',1799341689342);
INSERT INTO "workflow_input" VALUES('4595b015f87336bf1537821474a3842073803103ba7060b37b448cdbfd90a5be','{"namedArgs":{},"positionalArgs":["4595b015f87336bf1537821474a3842073803103ba7060b37b448cdbfd90a5be"]}',1799341690513);
INSERT INTO "workflow_input" VALUES('80e919d55d1a63e3bc1bb6c99899cb012f7813c12006ff6f41ef043f2159c85b','{"namedArgs":{},"positionalArgs":["80e919d55d1a63e3bc1bb6c99899cb012f7813c12006ff6f41ef043f2159c85b"]}',1799341690753);
INSERT INTO "workflow_input" VALUES('52fc01de5ee8a91a0371c0c19e716d471d5c0e74872505195f4dd202bbf02729','{"namedArgs":{},"positionalArgs":["52fc01de5ee8a91a0371c0c19e716d471d5c0e74872505195f4dd202bbf02729"]}',1799341690861);
INSERT INTO "workflow_input" VALUES('056f05e21e0d0086768df0ba9dec6059b27af5e7665e85d6451748a41f0633f4','{"namedArgs":{},"positionalArgs":["056f05e21e0d0086768df0ba9dec6059b27af5e7665e85d6451748a41f0633f4"]}',1799341690981);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000)
);
INSERT INTO "workflow_output" VALUES('a0a2143293b312f014dab18e6f34f1542543f79378c4440dbd62afc1f0550ffb','{"format":"mp4"}',NULL,1799341690416);
INSERT INTO "workflow_output" VALUES('4595b015f87336bf1537821474a3842073803103ba7060b37b448cdbfd90a5be','{"error":{"status":422,"code":"mask_too_short","detail":"mask: it is 0.50 s long, but the video is 15.00 s. Send a mask that covers the whole video."}}',NULL,1799341690661);
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
CREATE TABLE workflow_status (
    workflow_uuid TEXT PRIMARY KEY,
    status TEXT,
    name TEXT,
    authenticated_user TEXT,
    assumed_role TEXT,
    authenticated_roles TEXT,
    request TEXT,
    output TEXT,
    error TEXT,
    executor_id TEXT,
    created_at INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (unixepoch('subsec') * 1000),
    application_version TEXT,
    application_id TEXT,
    class_name TEXT DEFAULT NULL,
    config_name TEXT DEFAULT NULL,
    recovery_attempts INTEGER DEFAULT 0,
    queue_name TEXT,
    workflow_timeout_ms INTEGER,
    workflow_deadline_epoch_ms INTEGER,
    inputs TEXT,
    started_at_epoch_ms INTEGER,
    deduplication_id TEXT,
    priority INTEGER NOT NULL DEFAULT 0
, queue_partition_key TEXT, forked_from TEXT, "owner_xid" TEXT DEFAULT NULL, "parent_workflow_id" TEXT DEFAULT NULL, "serialization" TEXT DEFAULT NULL, "delay_until_epoch_ms" BIGINT DEFAULT NULL, "was_forked_from" BOOLEAN NOT NULL DEFAULT FALSE, "rate_limited" BOOLEAN NOT NULL DEFAULT FALSE, "completed_at" BIGINT, "attributes" TEXT, "schedule_name" TEXT, "debounce_deadline_epoch_ms" BIGINT DEFAULT NULL, "is_debounced" BOOLEAN NOT NULL DEFAULT FALSE, "application_name" TEXT DEFAULT NULL, "creator_xid" TEXT DEFAULT NULL, "suspend_key" TEXT DEFAULT NULL, "archive_pending" BOOLEAN DEFAULT NULL, "result_waiter_ids" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL);
INSERT INTO "workflow_status" VALUES('a0a2143293b312f014dab18e6f34f1542543f79378c4440dbd62afc1f0550ffb','SUCCESS','job',NULL,NULL,NULL,NULL,NULL,NULL,'66489e9c52198d3a',1799341689342,1799341690415,'1','',NULL,NULL,1,'jobs-66489e9c52198d3a',NULL,NULL,NULL,1799341690221,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1799341690415,'null',NULL,NULL,0,'mattestream','d1659a3e-2b19-48bf-9b6c-a917801915e2',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('4595b015f87336bf1537821474a3842073803103ba7060b37b448cdbfd90a5be','SUCCESS','job',NULL,NULL,NULL,NULL,NULL,NULL,'66489e9c52198d3a',1799341690512,1799341690659,'1','',NULL,NULL,1,'jobs-66489e9c52198d3a',NULL,NULL,NULL,1799341690551,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1799341690659,'null',NULL,NULL,0,'mattestream','dbb214ef-2962-4327-9913-e81b1b4efcb7',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('80e919d55d1a63e3bc1bb6c99899cb012f7813c12006ff6f41ef043f2159c85b','PENDING','job',NULL,NULL,NULL,NULL,NULL,NULL,'66489e9c52198d3a',1799341690752,1799341690785,'1','',NULL,NULL,1,'jobs-66489e9c52198d3a',NULL,NULL,NULL,1799341690785,NULL,0,NULL,NULL,'01a2f11f-4f9a-754a-ad72-2c5bc4f22e3d',NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'mattestream','4c0c5009-beba-4919-ad74-90f1c29e8948',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('52fc01de5ee8a91a0371c0c19e716d471d5c0e74872505195f4dd202bbf02729','CANCELLED','job',NULL,NULL,NULL,NULL,NULL,NULL,'66489e9c52198d3a',1799341690861,1799341690897,'1','',NULL,NULL,0,'jobs-66489e9c52198d3a',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,1799341690897,'null',NULL,NULL,0,'mattestream','cc0c9044-1983-42da-9fad-d0071f25dc09',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('056f05e21e0d0086768df0ba9dec6059b27af5e7665e85d6451748a41f0633f4','ENQUEUED','job',NULL,NULL,NULL,NULL,NULL,NULL,'66489e9c52198d3a',1799341690980,1799341690980,'1','',NULL,NULL,0,'jobs-66489e9c52198d3a',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'mattestream','fec32cb5-c01e-4cce-a3c3-6315df87d96c',NULL,NULL,NULL,NULL,NULL);
CREATE INDEX workflow_status_created_at_index ON workflow_status (created_at);
CREATE INDEX idx_workflow_topic ON notifications (destination_uuid, topic);
CREATE INDEX "idx_workflow_status_delayed" ON "workflow_status" ("delay_until_epoch_ms") WHERE status = 'DELAYED';
CREATE INDEX "idx_workflow_status_forked_from" ON "workflow_status" ("forked_from") WHERE "forked_from" IS NOT NULL;
CREATE INDEX "idx_workflow_status_parent_workflow_id" ON "workflow_status" ("parent_workflow_id") WHERE "parent_workflow_id" IS NOT NULL;
CREATE UNIQUE INDEX "uq_workflow_status_dedup_id" ON "workflow_status" ("queue_name", "deduplication_id") WHERE "deduplication_id" IS NOT NULL;
CREATE INDEX "idx_workflow_status_pending" ON "workflow_status" ("created_at") WHERE "status" = 'PENDING';
CREATE INDEX "idx_workflow_status_failed" ON "workflow_status" ("status", "created_at") WHERE "status" IN ('ERROR', 'CANCELLED', 'MAX_RECOVERY_ATTEMPTS_EXCEEDED');
CREATE INDEX "idx_workflow_status_rate_limited" ON "workflow_status" ("queue_name", "started_at_epoch_ms") WHERE "rate_limited" = TRUE;
CREATE INDEX "idx_workflow_status_completed_at" ON "workflow_status" ("completed_at") WHERE "completed_at" IS NOT NULL;
CREATE INDEX "idx_workflow_status_started_at" ON "workflow_status" ("started_at_epoch_ms") WHERE "started_at_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_workflow_status_schedule_name" ON "workflow_status" ("schedule_name") WHERE "schedule_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_owner_version"
    ON application_versions ("application_name", "version_name")
    WHERE "application_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_unclaimed_version"
    ON application_versions ("version_name")
    WHERE "application_name" IS NULL;
CREATE INDEX idx_workflow_input_retention
    ON workflow_input (retention_timestamp);
CREATE INDEX idx_workflow_output_retention
    ON workflow_output (retention_timestamp);
CREATE INDEX idx_operation_outputs_retention
    ON operation_outputs (retention_timestamp);
CREATE INDEX "idx_workflow_status_in_flight_v2" ON "workflow_status" ("queue_name", "status", "priority", "created_at", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING');
CREATE INDEX "idx_workflow_status_partition_dequeue_v3" ON "workflow_status" ("queue_name", "status", "queue_partition_key", "priority", "created_at", "workflow_uuid", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING') AND "queue_partition_key" IS NOT NULL;
CREATE INDEX "idx_operation_outputs_completed_at_function_name_v2" ON "operation_outputs" ("completed_at_epoch_ms", "function_name", "application_name");
CREATE INDEX "idx_application_versions_timestamp" ON "application_versions" ("version_timestamp" DESC);
CREATE INDEX "idx_application_versions_owner_timestamp" ON "application_versions" ("application_name", "version_timestamp" DESC);
CREATE INDEX "idx_workflow_status_suspended" ON "workflow_status" ("delay_until_epoch_ms") WHERE "status" = 'SUSPENDED';
CREATE INDEX "idx_workflow_status_deadline_v2" ON "workflow_status" ("workflow_deadline_epoch_ms") WHERE "status" IN ('ENQUEUED', 'PENDING', 'DELAYED', 'SUSPENDED') AND "workflow_deadline_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_external_objects_store_created_at" ON "external_objects" ("store_id", "created_at");
CREATE INDEX "idx_workflow_status_archive_pending" ON "workflow_status" ("application_name", "completed_at", "workflow_uuid") WHERE "archive_pending" IS TRUE;
CREATE INDEX "idx_workflow_status_object" ON "workflow_status" ("object_name", "created_at", "application_name") WHERE "object_name" IS NOT NULL;
CREATE INDEX "idx_workflow_status_object_id" ON "workflow_status" ("object_id", "created_at", "application_name") WHERE "object_id" IS NOT NULL;
COMMIT;
