openapi: 3.0.3
info:
  title: Weir's HTTP listener
  version: "1"
  description: >-
    This API publishes records, reads them, and leases them as jobs. `weir serve --http ADDR` turns it on, and http.md has
    examples. The broker refuses a parameter that is not listed here. Only `header` may be repeated.
    The pattern for each duration covers the usual forms. The broker also accepts every other form that the
    command line accepts, such as 1h30m and 1.5d.
servers:
  - url: http://127.0.0.1:7480
security:
  - token: []
  - {} # a broker without --tokens

paths:
  /v1/topics/{topic}/records:
    parameters:
      - name: topic
        in: path
        required: true
        schema: {$ref: "#/components/schemas/TopicName"}
        example: jobs
    post:
      operationId: publish
      summary: Store records, now or when they are due
      description: >-
        Needs the right to produce. A missing topic is created, unless the broker has --auto-create=false. The whole
        body is checked before any of it is stored. With `Content-Encoding: gzip` or `zstd`, the body is decompressed first.
      parameters:
        - name: format
          in: query
          description: With `raw`, the body is one record. With `lines`, each line is a record. With `json`, each line is a JSON object, as for `weir produce`.
          schema: {type: string, enum: [raw, lines, json], default: raw}
        - name: key
          in: query
          description: The key of each record that has none of its own.
          schema: {type: string}
        - name: partition
          in: query
          description: Sends every record to this partition, whatever its key.
          schema: {$ref: "#/components/schemas/Partition"}
        - name: header
          in: query
          description: A header to add to each record, written as NAME=VALUE.
          schema:
            type: array
            items: {type: string, pattern: "^[^=]+="}
        - name: delay
          in: query
          description: Schedules the records to be appended after this delay. It cannot be combined with `at`.
          schema: {$ref: "#/components/schemas/Delay"}
        - name: at
          in: query
          description: Schedules the records for this time, at most 10 years ahead. A time in the past is due at once.
          schema: {type: string, format: date-time}
      requestBody:
        description: The records. The body's content type is ignored.
        content:
          application/octet-stream:
            schema: {type: string, format: binary}
      responses:
        "200":
          description: Every record is acknowledged.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Published"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/Limit"}
        "429": {$ref: "#/components/responses/TopicFull"}
        default: {$ref: "#/components/responses/Other"}
    get:
      operationId: read
      summary: Read one partition's records
      description: >-
        Needs the right to consume. A reply ends after `limit` records, at about 4 MiB of records, or before a gap in
        the offsets. The reply is empty if no record arrives at `offset` within `wait`.
      parameters:
        - name: partition
          in: query
          description: The partition to read. The default is 0.
          schema: {$ref: "#/components/schemas/Partition"}
        - name: offset
          in: query
          description: The first offset to read. The default is the offset of the oldest retained record.
          schema: {$ref: "#/components/schemas/Offset"}
        - name: limit
          in: query
          schema: {type: integer, minimum: 1, maximum: 1000000, default: 1000}
        - $ref: "#/components/parameters/wait"
      responses:
        "200":
          description: A Record on each line, with no brackets or commas between them.
          headers:
            Weir-Next-Offset: {$ref: "#/components/headers/Weir-Next-Offset"}
            Weir-Missed: {$ref: "#/components/headers/Weir-Missed"}
            Weir-Start-Offset: {$ref: "#/components/headers/Weir-Start-Offset"}
            Weir-End-Offset: {$ref: "#/components/headers/Weir-End-Offset"}
          content:
            application/x-ndjson:
              schema: {type: array, items: {$ref: "#/components/schemas/Record"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404":
          description: >-
            `unknown_topic`, `unknown_partition`, or `out_of_range` if the record at `offset` has expired or `offset`
            is past the end. An `out_of_range` reply has the headers Weir-Start-Offset and Weir-End-Offset.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Error"}
        default: {$ref: "#/components/responses/Other"}

  /v1/groups/{group}/leases:
    post:
      operationId: lease
      summary: Take records as jobs
      description: Needs the right to consume. A group that does not exist is created as a shared group, and starts at the topic's oldest record.
      parameters:
        - name: group
          in: path
          required: true
          description: The group's name, of up to 200 bytes of printable text.
          schema: {type: string, minLength: 1, maxLength: 200, pattern: "^[^\\x00-\\x1f\\x7f-\\x9f]+$"}
          example: workers
        - name: topic
          in: query
          required: true
          schema: {$ref: "#/components/schemas/TopicName"}
          example: jobs
        - name: limit
          in: query
          description: The most records to take. Records with the same key come one at a time.
          schema: {type: integer, minimum: 1, maximum: 10000, default: 1}
        - $ref: "#/components/parameters/duration"
        - $ref: "#/components/parameters/wait"
      responses:
        "200":
          description: A Job on each line, with no brackets or commas between them.
          content:
            application/x-ndjson:
              schema: {type: array, items: {$ref: "#/components/schemas/Job"}}
        "204":
          description: No record was ready within `wait`.
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Other"}

  /v1/leases/{lease}/ack:
    post:
      operationId: acknowledge
      summary: Finish a job
      description: Needs the right to consume. It is safe to repeat.
      parameters:
        - $ref: "#/components/parameters/lease"
      responses:
        "204":
          description: The broker has recorded on disk that the record is finished. The lease may have ended earlier.
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Other"}

  /v1/leases/{lease}/fail:
    post:
      operationId: fail
      summary: Report that an attempt has failed
      description: >-
        Needs the right to consume. The record is tried again after the group's backoff. If it has no attempts
        left, it goes to the group's dead-letter topic, or stays failed if the group has none.
      parameters:
        - $ref: "#/components/parameters/lease"
        - name: retry_after
          in: query
          description: How long to wait before the next attempt, in place of the backoff. It cannot be combined with `permanent=true`.
          schema: {$ref: "#/components/schemas/Delay"}
        - name: permanent
          in: query
          description: If true, the record can never succeed, and gets no more attempts.
          schema: {type: boolean, default: false}
      requestBody:
        description: The error's text, of up to 1 MiB. The first 1,000 bytes are kept.
        content:
          text/plain:
            schema: {type: string}
      responses:
        "204":
          description: The broker has recorded the failure on disk.
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/Limit"}
        default: {$ref: "#/components/responses/Other"}

  /v1/leases/{lease}/extend:
    post:
      operationId: extend
      summary: Keep a job for longer
      description: Needs the right to consume.
      parameters:
        - $ref: "#/components/parameters/lease"
        - $ref: "#/components/parameters/duration"
      responses:
        "204":
          description: The lease lasts for `duration` from now.
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthenticated"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Other"}

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: A token from `weir token create`.

  parameters:
    lease:
      name: lease
      in: path
      required: true
      schema: {$ref: "#/components/schemas/LeaseName"}
    duration:
      name: duration
      in: query
      description: How long the lease lasts, from 1ms to 12h.
      schema:
        type: string
        default: 30s
        pattern: "^([1-9][0-9]{0,3}(ms|s)|([1-9]|[1-6]?[1-9][0-9]|[1-7]0[0-9])m|([1-9]|1[0-2])h)$"
    wait:
      name: wait
      in: query
      description: How long to wait if there is no record. A wait of over a minute ends after a minute.
      schema: {type: string, default: "0", pattern: "^(0|[0-9]{1,5}(ms|s|m))$"}

  headers:
    Weir-Next-Offset:
      description: The `offset` to pass in the next request.
      required: true
      schema: {$ref: "#/components/schemas/Offset"}
    Weir-Missed:
      description: How many offsets, from `offset` on, were skipped because their records were lost to damage.
      required: true
      schema: {$ref: "#/components/schemas/Offset"}
    Weir-Start-Offset:
      description: The offset of the partition's oldest record.
      required: true
      schema: {$ref: "#/components/schemas/Offset"}
    Weir-End-Offset:
      description: One past the offset of the partition's newest record.
      required: true
      schema: {$ref: "#/components/schemas/Offset"}

  responses:
    BadRequest:
      description: "`invalid` or `malformed`: a bad name, parameter, line or body."
      content: &error
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Unauthenticated:
      description: "`unauthenticated`: the token is missing, unknown or revoked."
      content: *error
    Forbidden:
      description: "`forbidden`: the token lacks the right, or the broker has no tokens and a web page could have sent this request."
      content: *error
    NotFound:
      description: "`unknown_topic`, `unknown_partition`, or `invalid` for a string that is not the name of a lease."
      content: *error
    Conflict:
      description: "`lease_ended`, `wrong_kind` if the group is an ordered group, or `group_deleted` if the group was deleted during the wait."
      content: *error
    Limit:
      description: "`limit`: the body or a record is too large, or the request is over another limit that the message names."
      content: *error
    TopicFull:
      description: "`topic_full`: the topic had no room within a second."
      content: *error
    Other:
      description: 408 if the body arrives too slowly, 415 for an unsupported Content-Encoding, 503 `unavailable`, 507 `disk_full`, or 500.
      content: *error

  schemas:
    TopicName:
      type: string
      description: A topic's name may not be "." or "..", and may not begin with "__".
      maxLength: 200
      pattern: "^([A-Za-z0-9-][A-Za-z0-9._-]*|_([A-Za-z0-9.-][A-Za-z0-9._-]*)?|\\.([A-Za-z0-9_-]|[A-Za-z0-9._-]{2,}))$"
    LeaseName: {type: string, pattern: "^[A-Za-z0-9_-]+$"}
    Partition: {type: integer, format: int32, minimum: 0, maximum: 2147483647}
    Offset: {type: integer, format: int64, minimum: 0, maximum: 9223372036854775807}
    Delay:
      type: string
      description: At most 10 years.
      pattern: "^(0|[0-9]{1,8}(ms|s)|[0-9]{1,4}[mh]|[0-9]{1,3}d|[0-9]y)$"
    Position:
      type: object
      required: [partition, offset]
      properties:
        partition: {$ref: "#/components/schemas/Partition"}
        offset: {$ref: "#/components/schemas/Offset"}
    Scheduled:
      type: object
      required: [id]
      properties:
        id: {type: integer, format: int64, description: "The scheduled record's id, which `weir topic scheduled --cancel` takes."}
    Published:
      type: object
      required: [records]
      properties:
        records:
          type: array
          description: One entry for each record, in the body's order.
          items:
            oneOf:
              - $ref: "#/components/schemas/Position"
              - $ref: "#/components/schemas/Scheduled"
        warning: {type: string, description: "Describes input that was accepted but may be a mistake."}
    Fields:
      type: object
      description: A key or a value that is not UTF-8 is sent in key_base64 or value_base64 instead.
      properties:
        key: {type: string, nullable: true}
        key_base64: {type: string, format: byte}
        value: {type: string, nullable: true}
        value_base64: {type: string, format: byte}
    Record:
      allOf:
        - $ref: "#/components/schemas/Position"
        - $ref: "#/components/schemas/Fields"
        - type: object
          required: [topic, time, append_time, headers]
          properties:
            topic: {type: string}
            time:
              oneOf:
                - {type: string, format: date-time}
                - {type: integer, description: "Unix milliseconds, for a year that RFC 3339 cannot hold."}
            append_time: {type: string, format: date-time, description: "When the broker appended the record."}
            headers:
              type: array
              items: {$ref: "#/components/schemas/Fields"}
    Job:
      allOf:
        - $ref: "#/components/schemas/Record"
        - type: object
          required: [lease, attempt]
          properties:
            lease: {$ref: "#/components/schemas/LeaseName"}
            attempt: {type: integer, minimum: 1}
    Error:
      type: object
      required: [error, message, stored]
      properties:
        error: {type: string, description: "The error's name in protocol.md."}
        message: {type: string}
        stored:
          type: string
          description: How much of the request the broker stored.
          enum: [nothing, some, unknown]
        records:
          type: array
          description: Present if a publish failed part of the way through. Each entry is a record's position, or null if that record is not known to be stored.
          items:
            type: object
            nullable: true
            properties:
              partition: {$ref: "#/components/schemas/Partition"}
              offset: {$ref: "#/components/schemas/Offset"}
