model_list:
  - model_name: openai
    litellm_params: &openai
      model: openai/test-model
      api_base: os.environ/OPENAI_BASE_URL
  - model_name: anthropic
    litellm_params:
      model: anthropic/test-model
      api_base: os.environ/ANTHROPIC_BASE_URL
  - model_name: gemini
    litellm_params:
      model: gemini/test-model
      api_base: os.environ/GOOGLE_GEMINI_BASE_URL
      api_key: dummy
  # A provider that has only the Chat API, so that the proxy translates the other two.
  - model_name: chat-only
    litellm_params:
      model: custom_openai/test-model
      api_base: os.environ/OPENAI_BASE_URL
      api_key: dummy
  - model_name: responses-only
    litellm_params: {<<: *openai, model: openai/responses/test-model}
  - model_name: with-pipeline
    litellm_params: *openai
  - model_name: with-guardrail
    litellm_params: {<<: *openai, guardrails: [block]}
  - model_name: with-fallback
    litellm_params: *openai

router_settings:
  num_retries: 0
  disable_cooldowns: true
  fallbacks: [{with-fallback: [openai]}]

general_settings:
  master_key: sk-only-for-this-test-0123456789abcdef

litellm_settings:
  callbacks: [callbacks.hook, callbacks.late]
  cache: true
  cache_params: {type: local}

guardrails:
  # Not tool_permission, under which the proxy fails every streamed request to /v1/responses.
  - guardrail_name: always
    litellm_params: {guardrail: callbacks.NoScripts, mode: post_call, default_on: true}
  - guardrail_name: block
    litellm_params: &no_payments
      guardrail: tool_permission
      mode: post_call
      default_action: allow
      rules: [{id: payments, tool_name: send_payment, decision: deny}]
  - guardrail_name: rewrite
    litellm_params: {<<: *no_payments, on_disallowed_action: rewrite}
  - guardrail_name: moderation-error
    litellm_params: {guardrail: callbacks.Moderation, mode: post_call}
  - guardrail_name: moderation-message
    litellm_params: {guardrail: callbacks.Moderation, mode: post_call}
  - guardrail_name: chunk-editor
    litellm_params: {guardrail: callbacks.ChunkEditor, mode: post_call}

policies:
  payments:
    guardrails: {add: [moderation-error]}
    pipeline:
      mode: post_call
      steps: [{guardrail: moderation-error, on_fail: block, on_pass: allow}]

policy_attachments:
  - {policy: payments, models: [with-pipeline]}
