openapi: 3.1.0
info:
  title: mattestream
  description: Replaces the background of images, videos and live streams. The WebSocket at `/v1/stream` is described in docs/stream.md.
  version: 0.1.0
paths:
  /v1/composite:
    post:
      summary: Replace the background of an image
      operationId: composite_v1_composite_post
      requestBody:
        content:
          multipart/form-data:
            schema:
              properties:
                image:
                  type: string
                  format: binary
                  description: JPEG, PNG, WebP, HEIC, AVIF, TIFF, BMP or GIF.
                mask:
                  type: string
                  format: binary
                  description: An image in which the subject is white.
                background:
                  type: string
                  format: binary
                  description: An image.
                overlay:
                  type: string
                  format: binary
                  description: An image with alpha, composited over the result at `overlay_at`.
                matte:
                  type: string
                  enum:
                  - auto
                  - alpha
                  - chroma
                  - mask
                  - object
                  - person
                  description: 'Where the matte comes from. auto: the mask if one is given, else chroma if key_color is, else
                    the input''s alpha if it cuts out a subject, else person, and object for an image with no person.'
                  default: auto
                model:
                  type: string
                  enum:
                  - fast
                  - best
                  - selfie
                  - modnet
                  - rvm
                  - rvm-resnet50
                  - isnet
                  - u2net
                  - u2netp
                  - birefnet-lite
                  description: 'fast, best or a registry name. Default: fast for a stream on a CPU, else best.'
                  example: ''
                color:
                  type: string
                  description: A plain background, as a CSS color.
                  example: ''
                blur:
                  type: number
                  maximum: 1000.0
                  exclusiveMinimum: 0.0
                  description: The frame's own background, blurred by this radius in pixels.
                  example: ''
                fit:
                  type: string
                  enum:
                  - cover
                  - contain
                  - stretch
                  description: How a background file of another shape is placed.
                  default: cover
                invert:
                  type: boolean
                  description: Swap the subject and the background.
                  default: false
                threshold:
                  type: number
                  maximum: 1.0
                  minimum: 0.0
                  description: A hard cut at this level, from 0 to 1.
                  example: ''
                dilate:
                  type: integer
                  maximum: 1000.0
                  minimum: -1000.0
                  description: Grow the matte by this many pixels, before feather. A negative value erodes it.
                  default: 0
                feather:
                  type: number
                  maximum: 1000.0
                  minimum: 0.0
                  description: Soften the matte's edge by this radius in pixels.
                  default: 0
                roi:
                  type: string
                  description: 'x,y,width,height: only this region changes.'
                  example: ''
                key_color:
                  type: string
                  description: 'For chroma: the backdrop''s CSS color. Default: auto.'
                  example: ''
                key_tolerance:
                  type: number
                  maximum: 1.0
                  minimum: 0.0
                  description: 'For chroma: how far from the backdrop''s color is still removed, from 0 to 1. Default: auto.'
                  example: ''
                spill_strength:
                  type: number
                  maximum: 1.0
                  minimum: 0.0
                  description: 'For chroma: how much of a screen''s color cast is removed, from 0 to 1. Default: auto.'
                  example: ''
                overlay_at:
                  type: string
                  description: 'x,y: where the overlay''s top left corner goes.'
                  default: 0,0
                crop:
                  type: boolean
                  description: Trim an image to the subject's bounding box.
                  default: false
                margin:
                  type: string
                  description: Space around the cropped subject, in pixels or N% of it. Up to four values, as in CSS.
                  example: ''
                canvas_size:
                  type: string
                  description: 'The output size: WxH, WxHmm or WxHin with dpi, or background. The foreground fits inside.'
                  example: ''
                foreground_fit:
                  type: string
                  enum:
                  - contain
                  - cover
                  description: Whether the foreground fits inside canvas_size, or fills it and is clipped.
                  default: contain
                scale:
                  type: number
                  maximum: 100.0
                  exclusiveMinimum: 0.0
                  description: Multiplies the foreground's fitted size.
                  default: 1
                position:
                  type: string
                  description: 'Where the foreground goes: center, top-left to bottom-right, or X%,Y%.'
                  default: center
                shadow:
                  type: number
                  maximum: 1.0
                  minimum: 0.0
                  description: The opacity of a soft drop shadow, from 0 to 1.
                  default: 0
                dpi:
                  type: number
                  maximum: 65535.0
                  minimum: 1.0
                  description: 'An image''s density. Default: the input''s.'
                  example: ''
                start_time:
                  type: string
                  description: Trim a video before this time, in seconds or [HH:]MM:SS.s.
                  example: ''
                end_time:
                  type: string
                  description: Trim a video from this time, in seconds or [HH:]MM:SS.s.
                  example: ''
                result:
                  type: string
                  enum:
                  - composite
                  - matte
                  description: matte returns the gray matte itself.
                  default: composite
                format:
                  type: string
                  enum:
                  - jpeg
                  - png
                  - webp
                  description: 'Default: the input''s, or the nearest that can hold the result.'
                  example: ''
                quality:
                  type: integer
                  maximum: 100.0
                  minimum: 1.0
                  description: For lossy formats. For JPEG it is libjpeg's scale.
                  default: 90
              additionalProperties: false
              type: object
              required:
              - image
        required: true
      responses:
        '200':
          description: The result.
          content:
            image/jpeg:
              schema:
                type: string
                format: binary
            image/png:
              schema:
                type: string
                format: binary
            image/webp:
              schema:
                type: string
                format: binary
        '401':
          description: The API key is missing or wrong.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: The Host or Origin header is not allowed.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '408':
          description: The upload stalled.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '413':
          description: The input exceeds a limit.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '415':
          description: The format is not supported.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: Corrupt or contradictory input.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: At capacity, draining or without a model. Try again after `Retry-After` seconds.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
      - {}
  /v1/videos:
    post:
      summary: Replace the background of a video
      operationId: videos_v1_videos_post
      requestBody:
        content:
          multipart/form-data:
            schema:
              properties:
                video:
                  type: string
                  format: binary
                  description: MP4, MOV, WebM, MKV, AVI, MPEG-TS or GIF.
                mask:
                  type: string
                  format: binary
                  description: An image or a video in which the subject is white.
                background:
                  type: string
                  format: binary
                  description: An image, or a video that loops.
                overlay:
                  type: string
                  format: binary
                  description: An image with alpha, composited over the result at `overlay_at`.
                matte:
                  type: string
                  enum:
                  - auto
                  - alpha
                  - chroma
                  - mask
                  - object
                  - person
                  description: 'Where the matte comes from. auto: the mask if one is given, else chroma if key_color is, else
                    the input''s alpha if it cuts out a subject, else person, and object for an image with no person.'
                  default: auto
                model:
                  type: string
                  enum:
                  - fast
                  - best
                  - selfie
                  - modnet
                  - rvm
                  - rvm-resnet50
                  - isnet
                  - u2net
                  - u2netp
                  - birefnet-lite
                  description: 'fast, best or a registry name. Default: fast for a stream on a CPU, else best.'
                  example: ''
                color:
                  type: string
                  description: A plain background, as a CSS color.
                  example: ''
                blur:
                  type: number
                  maximum: 1000.0
                  exclusiveMinimum: 0.0
                  description: The frame's own background, blurred by this radius in pixels.
                  example: ''
                fit:
                  type: string
                  enum:
                  - cover
                  - contain
                  - stretch
                  description: How a background file of another shape is placed.
                  default: cover
                invert:
                  type: boolean
                  description: Swap the subject and the background.
                  default: false
                threshold:
                  type: number
                  maximum: 1.0
                  minimum: 0.0
                  description: A hard cut at this level, from 0 to 1.
                  example: ''
                dilate:
                  type: integer
                  maximum: 1000.0
                  minimum: -1000.0
                  description: Grow the matte by this many pixels, before feather. A negative value erodes it.
                  default: 0
                feather:
                  type: number
                  maximum: 1000.0
                  minimum: 0.0
                  description: Soften the matte's edge by this radius in pixels.
                  default: 0
                roi:
                  type: string
                  description: 'x,y,width,height: only this region changes.'
                  example: ''
                key_color:
                  type: string
                  description: 'For chroma: the backdrop''s CSS color. Default: auto.'
                  example: ''
                key_tolerance:
                  type: number
                  maximum: 1.0
                  minimum: 0.0
                  description: 'For chroma: how far from the backdrop''s color is still removed, from 0 to 1. Default: auto.'
                  example: ''
                spill_strength:
                  type: number
                  maximum: 1.0
                  minimum: 0.0
                  description: 'For chroma: how much of a screen''s color cast is removed, from 0 to 1. Default: auto.'
                  example: ''
                overlay_at:
                  type: string
                  description: 'x,y: where the overlay''s top left corner goes.'
                  default: 0,0
                crop:
                  type: boolean
                  description: Trim an image to the subject's bounding box.
                  default: false
                margin:
                  type: string
                  description: Space around the cropped subject, in pixels or N% of it. Up to four values, as in CSS.
                  example: ''
                canvas_size:
                  type: string
                  description: 'The output size: WxH, WxHmm or WxHin with dpi, or background. The foreground fits inside.'
                  example: ''
                foreground_fit:
                  type: string
                  enum:
                  - contain
                  - cover
                  description: Whether the foreground fits inside canvas_size, or fills it and is clipped.
                  default: contain
                scale:
                  type: number
                  maximum: 100.0
                  exclusiveMinimum: 0.0
                  description: Multiplies the foreground's fitted size.
                  default: 1
                position:
                  type: string
                  description: 'Where the foreground goes: center, top-left to bottom-right, or X%,Y%.'
                  default: center
                shadow:
                  type: number
                  maximum: 1.0
                  minimum: 0.0
                  description: The opacity of a soft drop shadow, from 0 to 1.
                  default: 0
                dpi:
                  type: number
                  maximum: 65535.0
                  minimum: 1.0
                  description: 'An image''s density. Default: the input''s.'
                  example: ''
                start_time:
                  type: string
                  description: Trim a video before this time, in seconds or [HH:]MM:SS.s.
                  example: ''
                end_time:
                  type: string
                  description: Trim a video from this time, in seconds or [HH:]MM:SS.s.
                  example: ''
                result:
                  type: string
                  enum:
                  - composite
                  - matte
                  description: matte returns the gray matte itself.
                  default: composite
                format:
                  type: string
                  enum:
                  - mp4
                  - webm
                  - mov
                  - mkv
                  - gif
                  description: 'Default: the input''s, or the nearest that can hold the result.'
                  example: ''
                quality:
                  type: integer
                  maximum: 100.0
                  minimum: 1.0
                  description: For lossy formats. For JPEG it is libjpeg's scale.
                  default: 90
              additionalProperties: false
              type: object
              required:
              - video
        required: true
      responses:
        '200':
          description: The result.
          content:
            video/mp4:
              schema:
                type: string
                format: binary
            video/webm:
              schema:
                type: string
                format: binary
            video/quicktime:
              schema:
                type: string
                format: binary
            video/x-matroska:
              schema:
                type: string
                format: binary
            image/gif:
              schema:
                type: string
                format: binary
        '401':
          description: The API key is missing or wrong.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: The Host or Origin header is not allowed.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '408':
          description: The upload stalled.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '413':
          description: The input exceeds a limit.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '415':
          description: The format is not supported.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: Corrupt or contradictory input.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: At capacity, draining or without a model. Try again after `Retry-After` seconds.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
      - {}
  /v1/jobs:
    post:
      summary: Start a durable video job
      operationId: submit_job_v1_jobs_post
      responses:
        '202':
          description: The job is stored.
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
          headers:
            Location:
              schema:
                type: string
        '401':
          description: The API key is missing or wrong.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: The Host or Origin header is not allowed.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '408':
          description: The upload stalled.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '413':
          description: The input exceeds a limit.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '415':
          description: The format is not supported.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: Corrupt or contradictory input.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: At capacity, draining or without a model. Try again after `Retry-After` seconds.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema:
              type: object
              properties:
                video:
                  type: string
                  format: binary
                  description: MP4, MOV, WebM, MKV, AVI, MPEG-TS or GIF.
                mask:
                  type: string
                  format: binary
                  description: An image or a video in which the subject is white.
                background:
                  type: string
                  format: binary
                  description: An image, or a video that loops.
                overlay:
                  type: string
                  format: binary
                  description: An image with alpha, composited over the result at `overlay_at`.
                matte:
                  default: auto
                  description: 'Where the matte comes from. auto: the mask if one is given, else chroma if key_color is, else
                    the input''s alpha if it cuts out a subject, else person, and object for an image with no person.'
                  enum:
                  - auto
                  - alpha
                  - chroma
                  - mask
                  - object
                  - person
                  type: string
                model:
                  enum:
                  - fast
                  - best
                  - selfie
                  - modnet
                  - rvm
                  - rvm-resnet50
                  - isnet
                  - u2net
                  - u2netp
                  - birefnet-lite
                  type: string
                  description: 'fast, best or a registry name. Default: fast for a stream on a CPU, else best.'
                  example: ''
                color:
                  type: string
                  description: A plain background, as a CSS color.
                  example: ''
                blur:
                  exclusiveMinimum: 0
                  maximum: 1000
                  type: number
                  description: The frame's own background, blurred by this radius in pixels.
                  example: ''
                fit:
                  default: cover
                  description: How a background file of another shape is placed.
                  enum:
                  - cover
                  - contain
                  - stretch
                  type: string
                invert:
                  default: false
                  description: Swap the subject and the background.
                  type: boolean
                threshold:
                  maximum: 1
                  minimum: 0
                  type: number
                  description: A hard cut at this level, from 0 to 1.
                  example: ''
                dilate:
                  default: 0
                  description: Grow the matte by this many pixels, before feather. A negative value erodes it.
                  maximum: 1000
                  minimum: -1000
                  type: integer
                feather:
                  default: 0
                  description: Soften the matte's edge by this radius in pixels.
                  maximum: 1000
                  minimum: 0
                  type: number
                roi:
                  type: string
                  description: 'x,y,width,height: only this region changes.'
                  example: ''
                key_color:
                  type: string
                  description: 'For chroma: the backdrop''s CSS color. Default: auto.'
                  example: ''
                key_tolerance:
                  maximum: 1
                  minimum: 0
                  type: number
                  description: 'For chroma: how far from the backdrop''s color is still removed, from 0 to 1. Default: auto.'
                  example: ''
                spill_strength:
                  maximum: 1
                  minimum: 0
                  type: number
                  description: 'For chroma: how much of a screen''s color cast is removed, from 0 to 1. Default: auto.'
                  example: ''
                overlay_at:
                  default: 0,0
                  description: 'x,y: where the overlay''s top left corner goes.'
                  type: string
                crop:
                  default: false
                  description: Trim an image to the subject's bounding box.
                  type: boolean
                margin:
                  type: string
                  description: Space around the cropped subject, in pixels or N% of it. Up to four values, as in CSS.
                  example: ''
                canvas_size:
                  type: string
                  description: 'The output size: WxH, WxHmm or WxHin with dpi, or background. The foreground fits inside.'
                  example: ''
                foreground_fit:
                  default: contain
                  description: Whether the foreground fits inside canvas_size, or fills it and is clipped.
                  enum:
                  - contain
                  - cover
                  type: string
                scale:
                  default: 1
                  description: Multiplies the foreground's fitted size.
                  exclusiveMinimum: 0
                  maximum: 100
                  type: number
                position:
                  default: center
                  description: 'Where the foreground goes: center, top-left to bottom-right, or X%,Y%.'
                  type: string
                shadow:
                  default: 0
                  description: The opacity of a soft drop shadow, from 0 to 1.
                  maximum: 1
                  minimum: 0
                  type: number
                dpi:
                  maximum: 65535
                  minimum: 1
                  type: number
                  description: 'An image''s density. Default: the input''s.'
                  example: ''
                start_time:
                  type: string
                  description: Trim a video before this time, in seconds or [HH:]MM:SS.s.
                  example: ''
                end_time:
                  type: string
                  description: Trim a video from this time, in seconds or [HH:]MM:SS.s.
                  example: ''
                result:
                  default: composite
                  description: matte returns the gray matte itself.
                  enum:
                  - composite
                  - matte
                  type: string
                format:
                  enum:
                  - mp4
                  - webm
                  - mov
                  - mkv
                  - gif
                  type: string
                  description: 'Default: the input''s, or the nearest that can hold the result.'
                  example: ''
                quality:
                  default: 90
                  description: For lossy formats. For JPEG it is libjpeg's scale.
                  maximum: 100
                  minimum: 1
                  type: integer
              required:
              - video
              additionalProperties: false
      security:
      - apiKey: []
      - {}
      parameters:
      - name: Idempotency-Key
        in: header
        description: A retry with the same key, files and options returns the first job.
        schema:
          type: string
          maxLength: 255
  /v1/jobs/{id}:
    get:
      summary: The status and progress of a job
      operationId: get_job_v1_jobs__id__get
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          title: Id
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Job'
        '401':
          description: The API key is missing or wrong.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: The Host or Origin header is not allowed.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '404':
          description: No such job, or it has expired.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: Corrupt or contradictory input.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: At capacity, draining or without a model. Try again after `Retry-After` seconds.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
      - {}
    delete:
      summary: Cancel a job, and delete its files
      operationId: delete_job_v1_jobs__id__delete
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          title: Id
      responses:
        '204':
          description: Successful Response
        '401':
          description: The API key is missing or wrong.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: The Host or Origin header is not allowed.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '404':
          description: No such job, or it has expired.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: Corrupt or contradictory input.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: At capacity, draining or without a model. Try again after `Retry-After` seconds.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
      - {}
  /v1/jobs/{id}/result:
    get:
      summary: The result of a job
      operationId: get_job_result_v1_jobs__id__result_get
      parameters:
      - name: id
        in: path
        required: true
        schema:
          type: string
          title: Id
      responses:
        '200':
          description: The result.
          content:
            video/mp4:
              schema:
                type: string
                format: binary
            video/webm:
              schema:
                type: string
                format: binary
            video/quicktime:
              schema:
                type: string
                format: binary
            video/x-matroska:
              schema:
                type: string
                format: binary
            image/gif:
              schema:
                type: string
                format: binary
        '206':
          description: The bytes that `Range` asks for.
          content:
            video/mp4:
              schema:
                type: string
                format: binary
            video/webm:
              schema:
                type: string
                format: binary
            video/quicktime:
              schema:
                type: string
                format: binary
            video/x-matroska:
              schema:
                type: string
                format: binary
            image/gif:
              schema:
                type: string
                format: binary
        '401':
          description: The API key is missing or wrong.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: The Host or Origin header is not allowed.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '404':
          description: No such job, or it has expired.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '409':
          description: The job has not succeeded.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '422':
          description: Corrupt or contradictory input.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '503':
          description: At capacity, draining or without a model. Try again after `Retry-After` seconds.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
      - {}
  /v1/devices:
    get:
      summary: The devices in the pool
      operationId: devices_v1_devices_get
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Devices'
        '401':
          description: The API key is missing or wrong.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
        '403':
          description: The Host or Origin header is not allowed.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
      security:
      - apiKey: []
      - {}
  /healthz:
    get:
      summary: Alive and making progress
      operationId: healthz_healthz_get
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Status'
        '503':
          description: At capacity, draining or without a model. Try again after `Retry-After` seconds.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /readyz:
    get:
      summary: Warmed up and not draining
      operationId: readyz_readyz_get
      responses:
        '200':
          description: Successful Response
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Status'
        '503':
          description: At capacity, draining or without a model. Try again after `Retry-After` seconds.
          content:
            application/problem+json:
              schema:
                $ref: '#/components/schemas/Problem'
  /metrics:
    get:
      summary: Prometheus metrics
      operationId: metrics_metrics_get
      responses:
        '200':
          description: Successful Response
          content:
            text/plain:
              schema:
                type: string
components:
  schemas:
    DeviceReport:
      properties:
        name:
          type: string
          title: Name
        kind:
          type: string
          title: Kind
        description:
          type: string
          title: Description
        workers:
          type: integer
          title: Workers
          description: Batches that it can run at once; 0 after a fault.
        queue:
          type: integer
          title: Queue
          description: Frames in flight on this device.
        healthy:
          type: boolean
          title: Healthy
        fault:
          anyOf:
          - type: string
          - type: 'null'
          title: Fault
        stages:
          additionalProperties:
            type: string
            enum:
            - device
            - host
          propertyNames:
            enum:
            - decode
            - matte
            - composite
            - encode
          type: object
          title: Stages
          description: Where each stage of a frame runs.
      type: object
      required:
      - name
      - kind
      - description
      - workers
      - queue
      - healthy
      - fault
      - stages
      title: DeviceReport
    Devices:
      properties:
        devices:
          items:
            $ref: '#/components/schemas/DeviceReport'
          type: array
          title: Devices
        queue:
          type: integer
          title: Queue
          description: Frames waiting for a worker.
        reason:
          type: string
          title: Reason
          description: Why these devices were chosen.
      type: object
      required:
      - devices
      - queue
      - reason
      title: Devices
    Job:
      properties:
        id:
          type: string
          title: Id
        status:
          type: string
          enum:
          - queued
          - running
          - succeeded
          - failed
          - cancelled
          title: Status
        progress:
          type: number
          maximum: 1.0
          minimum: 0.0
          title: Progress
          description: It stays 0 while running if the file declares no duration.
        eta_seconds:
          anyOf:
          - type: number
          - type: 'null'
          title: Eta Seconds
          description: The estimated time to completion, if known.
        error:
          anyOf:
          - $ref: '#/components/schemas/ProblemDocument'
          - type: 'null'
          description: The cause, if the job has failed.
        format:
          anyOf:
          - type: string
            enum:
            - mp4
            - webm
            - mov
            - mkv
            - gif
          - type: 'null'
          title: Format
          description: The result's format, once the job has succeeded.
      type: object
      required:
      - id
      - status
      - progress
      - eta_seconds
      - error
      - format
      title: Job
    ProblemDocument:
      properties:
        type:
          type: string
          title: Type
          default: about:blank
        title:
          type: string
          title: Title
        status:
          type: integer
          title: Status
        code:
          type: string
          title: Code
          description: A stable name for the kind of error.
        detail:
          type: string
          title: Detail
          description: The field, the cause and the remedy.
      type: object
      required:
      - title
      - status
      - code
      - detail
      title: ProblemDocument
    Status:
      properties:
        status:
          type: string
          const: ok
          title: Status
          default: ok
      type: object
      title: Status
    Problem:
      properties:
        type:
          default: about:blank
          title: Type
          type: string
        title:
          title: Title
          type: string
        status:
          title: Status
          type: integer
        code:
          description: A stable name for the kind of error.
          title: Code
          type: string
        detail:
          description: The field, the cause and the remedy.
          title: Detail
          type: string
      required:
      - title
      - status
      - code
      - detail
      title: ProblemDocument
      type: object
  securitySchemes:
    apiKey:
      type: http
      scheme: bearer
