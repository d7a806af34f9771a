version: 1
summary: The server with its xllamacpp back end. For CUDA, that is compiled here.
repository: https://github.com/xorbitsai/inference
pythons: [3.10, 3.13]

builds:
  wheel: &build
    devices: cpu
    axes: [torch, python]
    defaults: {torch: 2.9.1, python: 3.11}
    version_pattern: 'v?((?!1\.)\d.+)'
    wheel: xinference
    # Left to pip, its dependencies would bring a CUDA torch.
    conda: ["torchvision[build=cpu*]"]
    pip:
      - "xinference=={{ version }}"
      - "{{ 'xllamacpp' if not sha256 }}"
    releases:
      - version: 4.1.0
        sha256: 40dd71d79e85a86f85c0d8b435fe51111fcf2c09227350d4a452229709528f2d
        pip: [xllamacpp==2026.10.11549]

  # 1.x answers 500 unless llama_cpp can be imported, although xllamacpp does the work.
  wheel-1:
    <<: *build
    version_pattern: 'v?(1\..+)'
    install: pip install xinference=={{ version }} xllamacpp==0.1.14 xoscar==0.6.2 llama-cpp-python==0.3.16
    defaults: {torch: 2.8.0, python: 3.11}
    conda: ["torchvision[build=cpu*]", llama-cpp-python=0.3.16, "llama.cpp[build=cpu*]"]
    releases:
      - version: 1.5.0.post2
        sha256: 63360bcb12ea60d1d9a0cab1c346db020f7ec486bd7420f26f05bfc232ae7ae9
        pip: [xllamacpp==0.1.14, xoscar==0.6.2, diskcache]

  source:
    <<: *build
    axes: [torch, python, source]
    wheel: null
    releases: [{version: own}]
    version_pattern: own
    # The release brings the dependencies; the checkout's package then comes first on the path.
    pip: [xinference==4.1.0, xllamacpp==2026.10.11549]
    omit: [doc, frontend]
    script: install.sh
    compiler: false
  cuda:
    <<: *build
    devices: cuda
    axes: [torch, python, arch_list, gcc, toolkit, cmake_args]
    defaults: {torch: 2.11, python: 3.12}
    conda: []
    pip: ["xinference=={{ version }}", cython, setuptools, wheel]
    releases:
      - {version: 4.1.0, sha256: 40dd71d79e85a86f85c0d8b435fe51111fcf2c09227350d4a452229709528f2d}
    extra_sdists:
      - {name: xllamacpp, version: 2026.9.11063, sha256: 37ad3d0389f1d65b68e7d341df86d55077158950a764801be94f955024afb759}
    script: build_xllamacpp.sh
    files: [server.h]
    tools: [git]
    cuda_libraries: [cublas]
    binaries: [app/python/xllamacpp/*.so]
    arch_list_reader: cmake
    specific_majors: [12]
    zstd_from: 12.8

run:
  - when: {build: cuda}
    numbered_gpus: true
    env: &env
      XINFERENCE_AUTH_ADVANCED: "false"
      XINFERENCE_ENABLE_VIRTUAL_ENV: "0"
      XINFERENCE_DISABLE_METRICS: "1"
      XINFERENCE_MODEL_SRC: huggingface
      HF_HUB_OFFLINE: "1"
      GRADIO_ANALYTICS_ENABLED: "False"
    server: &server
      command: [xinference-local, --host, "{{ host }}", --port, "{{ port }}"]
      ready: /status
      setup:
        - &register
          post: /v1/model_registrations/LLM
          body:
            persist: false
            # The API wants this as a string of JSON; 1.x reads `quantizations`, later ones `quantization`.
            model: >-
              {"version": {{ 1 if version.startswith('1.') and version.split('.')[1] | int < 8 else 2 }},
               "model_name": "model", "model_family": "model", "model_lang": ["en"],
               "model_ability": {{ (["generate", "chat"] if chat_template else ["generate"]) | tojson }},
               "context_length": {{ context }}, "chat_template": {{ chat_template | tojson }},
               "stop": [], "stop_token_ids": [],
               "model_specs": [{"model_format": "ggufv2", "model_size_in_billions": 1,
                 "quantizations": ["any"], "quantization": "any",
                 "model_file_name_template": {{ model_file | tojson }},
                 "model_uri": {{ model_folder | tojson }}}]}
        - post: /v1/models
          body:
            <<: &launch
              {model_uid: model, model_name: model, model_type: LLM, model_engine: llama.cpp,
               model_path: "{{ model }}", n_gpu: "{{ gpu_count or 'null' }}", n_ctx: "{{ context * slots }}",
               n_parallel: "{{ slots }}"}
            verbosity: 4  # at which llama.cpp logs where the weights went
      teardown:
        - delete: /v1/models/model
        - delete: /v1/model_registrations/LLM/model
      routes: [openai-completions, openai-chat]
      greedy: {repeat_penalty: 1}
    gpu_log: 'CUDA\d+ +model buffer size = +(?!0\.00)[\d.]+ MiB'
    offload:
      layers_log: offloaded (\d+)/(\d+) layers to GPU
      splits_log: 'graph\b.* splits = (\d+)'
      fallback_logs: ['CPU\w* +KV buffer size = +(?!0\.00)']

  # `when` is part of a result's set-up, so dropping `cuda` here would make stored results stale.
  - when: {build: [wheel, source, cuda]}
    env: *env
    server: &plain
      <<: *server
      setup: [*register, {post: /v1/models, body: *launch}]

  # 1.x wraps every chat in ChatML, whatever the model's template, which the canary cannot read.
  - env: *env
    server: {<<: *plain, routes: [openai-completions]}

report_packages: [xinference, xllamacpp, xoscar]
